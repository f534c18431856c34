# A user's own message: nested, with fixed, bounded and unbounded sequences.
std_msgs/Header header
int64 count
uint64 serial
bool enabled
byte flags
string note
Reading main
Reading[] readings
Reading[2] pair
float64[] samples
int16[<=4] bounded
string[] tags
uint8[] blob
