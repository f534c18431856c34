<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>skelarm_recording</name>
  <version>0.1.0</version>
  <description>A robot's flight recorder whose files are ready to use.</description>
  <!-- The format demands an address. This one is reserved, and reaches nobody. -->
  <maintainer email="maintainers@example.invalid">skelarm_recording maintainers</maintainer>
  <license file="LICENSE">Apache-2.0</license>

  <exec_depend>cv_bridge</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>libzstd-dev</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>python3-bs4</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-pandas</exec_depend>
  <exec_depend>python3-pil</exec_depend>
  <exec_depend>python3-tqdm</exec_depend>
  <exec_depend>python3-yaml</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2cli</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>rosidl_parser</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <!-- Python 3.10 reads TOML with tomli. That has no rosdep key, but this package depends on it. -->
  <exec_depend condition="$ROS_DISTRO == humble or $ROS_DISTRO == iron">python3-build</exec_depend>

  <test_depend>python3-hypothesis</test_depend>
  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
