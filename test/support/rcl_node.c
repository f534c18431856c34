/* A node on rcl that takes /clock on a thread of its own, as rclcpp does.
 *
 *   rcl_node answer   answers each joint state
 *   rcl_node bare     the same, with no services, and a nap in every fourth callback
 *   rcl_node hang     the same, but the sixth callback never returns
 *   rcl_node events   has a 100 Hz timer on simulated time, but waits for it on wall time, as
 *                     rclcpp's EventsExecutor does
 *
 * Each message on /out holds the node's clock in x, and how many joint states it has had in y.
 */
#include <geometry_msgs/msg/point_stamped.h>
#include <pthread.h>
#include <rcl/error_handling.h>
#include <rcl/rcl.h>
#include <rcl_interfaces/srv/get_parameter_types.h>
#include <rosgraph_msgs/msg/clock.h>
#include <sensor_msgs/msg/joint_state.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CHECK(call)                                                     \
  if ((call) != RCL_RET_OK) {                                           \
    fprintf(stderr, "%s: %s\n", #call, rcl_get_error_string().str);     \
    _exit(1);                                                           \
  }
#define MESSAGE_TYPE(package, name) ROSIDL_GET_MSG_TYPE_SUPPORT(package, msg, name)
#define PERIOD_NS 10000000

static const char *mode;
static rcl_context_t context;
static rcl_node_t node;
static rcl_publisher_t output;
static rcl_subscription_t clock_input, state_input;
static rcl_service_t service;
static atomic_llong clock_ns;
static atomic_int count;

static bool mode_is(const char *name) { return strcmp(mode, name) == 0; }

static void publish(void) {
  geometry_msgs__msg__PointStamped *message = geometry_msgs__msg__PointStamped__create();
  message->point.x = clock_ns / 1e9;
  message->point.y = count;
  CHECK(rcl_publish(&output, message, NULL));
  geometry_msgs__msg__PointStamped__destroy(message);
}

/* Keeps the clock thread busy for long enough that a player which does not wait is caught. */
static void work(void) {
  struct timespec start, now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
  do {
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  } while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < 5000000);
}

static void take_clock(void) {
  rosgraph_msgs__msg__Clock tick;
  if (rcl_take(&clock_input, &tick, NULL, NULL) == RCL_RET_OK) {
    if (mode_is("answer")) work();
    clock_ns = tick.clock.sec * 1000000000LL + tick.clock.nanosec;
  }
}

static void take_state(void) {
  sensor_msgs__msg__JointState *state = sensor_msgs__msg__JointState__create();
  if (rcl_take(&state_input, state, NULL, NULL) == RCL_RET_OK) {
    count++;
    if (mode_is("bare") && count % 4 == 0) usleep(20000);
    if (mode_is("hang") && count == 6) pause();
    if (!mode_is("events")) publish();
  }
  sensor_msgs__msg__JointState__destroy(state);
}

static void serve(void) {
  rcl_interfaces__srv__GetParameterTypes_Request request = {0};
  rcl_interfaces__srv__GetParameterTypes_Response response = {0};
  rmw_request_id_t id;
  if (rcl_take_request(&service, &id, &request) == RCL_RET_OK) {
    if (rcl_send_response(&service, &id, &response) != RCL_RET_OK) rcl_reset_error();
  }
}

static void spin(rcl_subscription_t *input, void (*take)(void), bool serves) {
  rcl_wait_set_t ready = rcl_get_zero_initialized_wait_set();
  CHECK(rcl_wait_set_init(&ready, 1, 0, 0, 0, 1, 0, &context, rcl_get_default_allocator()));
  for (;;) {
    CHECK(rcl_wait_set_clear(&ready));
    CHECK(rcl_wait_set_add_subscription(&ready, input, NULL));
    if (serves) CHECK(rcl_wait_set_add_service(&ready, &service, NULL));
    if (rcl_wait(&ready, -1) != RCL_RET_OK) continue;
    if (ready.subscriptions[0]) take();
    if (serves && ready.services[0]) serve();
  }
}

static void *clock_thread(void *unused) {
  spin(&clock_input, take_clock, false);
  return unused;
}

static void *timer_thread(void *unused) {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t never = PTHREAD_COND_INITIALIZER;
  pthread_mutex_lock(&mutex);
  for (long long due_ns = PERIOD_NS;;) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + PERIOD_NS) / 1000000000;
    until.tv_nsec = (until.tv_nsec + PERIOD_NS) % 1000000000;
    pthread_cond_timedwait(&never, &mutex, &until);
    if (clock_ns >= due_ns) {
      due_ns = (clock_ns / PERIOD_NS + 1) * PERIOD_NS;
      publish();
    }
  }
  return unused;
}

int main(int argc, char **argv) {
  mode = argc > 1 ? argv[1] : "answer";
  bool serves = mode_is("answer") || mode_is("events");

  rcl_init_options_t init_options = rcl_get_zero_initialized_init_options();
  CHECK(rcl_init_options_init(&init_options, rcl_get_default_allocator()));
  CHECK(rcl_init(0, NULL, &init_options, &context));
  rcl_node_options_t node_options = rcl_node_get_default_options();
  node_options.enable_rosout = false;
  CHECK(rcl_node_init(&node, "c_node", "", &context, &node_options));

  rcl_subscription_options_t options = rcl_subscription_get_default_options();
  options.qos.depth = 1;
  CHECK(rcl_subscription_init(
    &state_input, &node, MESSAGE_TYPE(sensor_msgs, JointState), "joint_states", &options));
  options.qos.reliability = RMW_QOS_POLICY_RELIABILITY_BEST_EFFORT;
  CHECK(rcl_subscription_init(
    &clock_input, &node, MESSAGE_TYPE(rosgraph_msgs, Clock), "/clock", &options));
  rcl_publisher_options_t publisher_options = rcl_publisher_get_default_options();
  CHECK(rcl_publisher_init(
    &output, &node, MESSAGE_TYPE(geometry_msgs, PointStamped), "out", &publisher_options));
  if (serves) {
    rcl_service_options_t service_options = rcl_service_get_default_options();
    CHECK(rcl_service_init(
      &service, &node, ROSIDL_GET_SRV_TYPE_SUPPORT(rcl_interfaces, srv, GetParameterTypes),
      "~/get_parameter_types", &service_options));
  }

  pthread_t thread;
  pthread_create(&thread, NULL, clock_thread, NULL);
  if (mode_is("events")) pthread_create(&thread, NULL, timer_thread, NULL);
  spin(&state_input, take_state, serves);
}
