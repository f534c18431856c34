<?xml version="1.0" encoding="UTF-8"?>
<!--
  fastdds.xml for when ROS keeps discovery on this machine. ROS then adds a UDP transport, and the
  one in fastdds.xml would send each datagram twice, or open the other interfaces again.
-->
<dds xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>large_shared_memory</transport_id>
        <type>SHM</type>
        <!-- An image larger than the default 512 KiB overwrites itself before it is read. -->
        <segment_size>67108864</segment_size>
      </transport_descriptor>
    </transport_descriptors>

    <participant profile_name="large_images" is_default_profile="true">
      <rtps>
        <builtin>
          <discovery_config>
            <!-- For 10 s, so that a node that misses our greeting in bringup need not wait 3 s. -->
            <initialAnnouncements>
              <count>50</count>
              <period><sec>0</sec><nanosec>200000000</nanosec></period>
            </initialAnnouncements>
          </discovery_config>
        </builtin>
        <userTransports>
          <transport_id>large_shared_memory</transport_id>
        </userTransports>
        <useBuiltinTransports>false</useBuiltinTransports>
      </rtps>
    </participant>

    <publisher profile_name="short_heartbeat" is_default_profile="true">
      <times>
        <!-- With the default of 3 s, waiting for an acknowledgement takes that long. -->
        <heartbeatPeriod>
          <sec>0</sec>
          <nanosec>20000000</nanosec>
        </heartbeatPeriod>
        <!-- With the default of 0, each message wakes Fast DDS's timer thread. -->
        <nackSupressionDuration>
          <sec>0</sec>
          <nanosec>20000000</nanosec>
        </nackSupressionDuration>
      </times>
    </publisher>
  </profiles>
</dds>
