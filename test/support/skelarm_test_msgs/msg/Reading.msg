# One sensor's part of a Report.
uint8 OK=0
uint8 FAILED=1

string label
uint8 status
float64 value
float32[3] axis
int64[] ticks
