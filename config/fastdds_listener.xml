<?xml version="1.0" encoding="UTF-8"?>
<!--
  For a process that only listens, on Fast DDS 2 (Humble, Jazzy): large images arrive whole even
  from a publisher with the default settings.
-->
<dds xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>buffered_udp</transport_id>
        <type>UDPv4</type>
        <!-- The kernel grants no more than net.core.rmem_max. -->
        <receiveBufferSize>67108864</receiveBufferSize>
      </transport_descriptor>
    </transport_descriptors>

    <participant profile_name="listener" is_default_profile="true">
      <rtps>
        <builtin>
          <discovery_config>
            <!-- For 10 s, so that a node that misses our greeting in bringup need not wait 3 s. -->
            <initialAnnouncements>
              <count>50</count>
              <period><sec>0</sec><nanosec>200000000</nanosec></period>
            </initialAnnouncements>
            <!-- The same for a node that starts later. -->
            <leaseAnnouncement><sec>0</sec><nanosec>500000000</nanosec></leaseAnnouncement>
          </discovery_config>
        </builtin>
        <!-- With no shared-memory address on offer, publishers cannot use their small segments. -->
        <defaultUnicastLocatorList>
          <locator><udpv4/></locator>
        </defaultUnicastLocatorList>
        <userTransports>
          <transport_id>buffered_udp</transport_id>
        </userTransports>
        <useBuiltinTransports>false</useBuiltinTransports>
      </rtps>
    </participant>
  </profiles>
</dds>
