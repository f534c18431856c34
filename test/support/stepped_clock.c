/* Preloaded, this lets a process step its own wall clock, for Python and for DDS alike. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <time.h>

volatile long wall_step_s = 0;

int clock_gettime(clockid_t clock, struct timespec *time) {
  static int (*real)(clockid_t, struct timespec *);
  if (!real) {
    real = dlsym(RTLD_NEXT, "clock_gettime");
  }
  int result = real(clock, time);
  if (clock == CLOCK_REALTIME) {
    time->tv_sec += wall_step_s;
  }
  return result;
}
