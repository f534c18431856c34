<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>arm_sweep</name>
  <version>0.1.0</version>
  <description>A sweep of the demo robot's speed, with a table, a plot and a gate.</description>
  <maintainer email="maintainers@example.invalid">skelarm_recording maintainers</maintainer>
  <license>Apache-2.0</license>

  <test_depend>python3-matplotlib</test_depend>
  <test_depend>python3-pytest</test_depend>
  <test_depend>skelarm_recording</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
