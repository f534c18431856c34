<?xml version="1.0" encoding="UTF-8"?>
<!--
  Large images without loss, for Fast DDS 3 (Kilted and later). It is the publisher that needs
  it, so start the camera driver with FASTDDS_DEFAULT_PROFILES_FILE set to the path of this file.
-->
<dds xmlns="http://www.eprosima.com">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>large_shared_memory</transport_id>
        <type>SHM</type>
        <!-- An image larger than the default 512 KiB overwrites itself before it is read. -->
        <segment_size>67108864</segment_size>
      </transport_descriptor>
      <transport_descriptor>
        <transport_id>udp</transport_id>
        <type>UDPv4</type>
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
          <transport_id>udp</transport_id>
        </userTransports>
        <useBuiltinTransports>false</useBuiltinTransports>
      </rtps>
    </participant>

    <data_writer profile_name="short_heartbeat" is_default_profile="true">
      <times>
        <!-- With the default of 3 s, waiting for an acknowledgement takes that long. -->
        <heartbeat_period>
          <sec>0</sec>
          <nanosec>20000000</nanosec>
        </heartbeat_period>
        <!-- With the default of 0, each message wakes Fast DDS's timer thread. -->
        <nack_supression_duration>
          <sec>0</sec>
          <nanosec>20000000</nanosec>
        </nack_supression_duration>
      </times>
    </data_writer>
  </profiles>
</dds>
