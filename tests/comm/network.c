/* Who gets into the control channel over the network. It listens on every interface, so this runs
 * under tests/hosts.sh. */
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>
#include <zmq.h>

#include "comm/network.h"
#include "tests/support.h"

enum { RANKS = 3, GUEST = 2, TICK_MS = 10, PATIENCE_MS = 30000 };

typedef struct scene {
    test_fixture *f;
    plait_channel *controller, *rank;
    plait_message invitation;
    plait_key_pair keys;
    plait_status status;
    atomic_bool is_done;
} scene;

static scene *begin(test_fixture *f) {
    scene *s = PLAIT_NEW(f->arena, scene, 1);
    s->f = f;
    plait_key *guests = PLAIT_NEW(f->arena, plait_key, RANKS);
    assert_ok(plait_network_make_keys(&s->keys, &f->error), &f->error);
    guests[GUEST] = s->keys.public;
    assert_ok(plait_channel_listen(f->folder, RANKS, &s->controller, &f->error), &f->error);
    assert_ok(plait_network_open(s->controller, guests, PATIENCE_MS, &s->invitation, &f->error),
              &f->error);
    return s;
}

static void *dial(void *argument) {
    scene *s = argument;
    s->status = plait_network_dial(&s->invitation, &s->keys, &s->rank, &s->f->error);
    s->is_done = true;
    return NULL;
}

static plait_status try_to_enter(scene *s) {
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, dial, s), 0);
    while (!s->is_done)
        assert_false(plait_channel_wait(s->controller, -1, TICK_MS));
    pthread_join(thread, NULL);
    return s->status;
}

static void a_guest_is_known_by_its_key_and_missed_when_it_goes(void **state) {
    scene *s = begin(*state);
    plait_error *error = &s->f->error;
    /* An address that refuses, and one that works twice over. */
    const char *given = s->invitation.text;
    s->invitation.text = plait_arena_printf(s->f->arena, "tcp://127.0.0.1:1 %s %s", given, given);
    assert_ok(try_to_enter(s), error);
    plait_message message = {.kind = PLAIT_MESSAGE_HELLO};
    assert_ok(plait_channel_send(s->rank, 0, &message, error), error);
    while (!plait_channel_wait(s->controller, -1, TICK_MS)) {
    }
    int32_t rank;
    assert_ok(plait_channel_receive(s->controller, s->f->arena, &rank, &message, error), error);
    assert_int_equal(rank, GUEST);
    assert_ok(plait_channel_send(s->controller, GUEST, &message, error), error);
    assert_true(plait_channel_wait(s->rank, -1, PATIENCE_MS));
    struct pollfd line = {plait_network_copy_connection(s->controller, GUEST), POLLRDHUP, 0};
    assert_int_equal(poll(&line, 1, 0), 0);
    plait_channel_destroy(s->rank);
    assert_int_equal(poll(&line, 1, PATIENCE_MS), 1);
    close(line.fd);
    plait_channel_destroy(s->controller);
}

static void the_wrong_key_is_refused_though_it_knows_the_controllers(void **state) {
    scene *s = begin(*state);
    assert_ok(plait_network_make_keys(&s->keys, &s->f->error), &s->f->error);
    assert_fails(try_to_enter(s), &s->f->error, PLAIT_RANK, "refused this rank's key");
    plait_channel_destroy(s->controller);
}

static void a_client_without_a_key_is_not_heard(void **state) {
    scene *s = begin(*state);
    void *context = zmq_ctx_new();
    void *client = zmq_socket(context, ZMQ_DEALER);
    void *monitor = zmq_socket(context, ZMQ_PAIR);
    zmq_setsockopt(client, ZMQ_LINGER, &(int){0}, sizeof(int));
    zmq_socket_monitor(client, "inproc://client", ZMQ_EVENT_DISCONNECTED);
    zmq_connect(monitor, "inproc://client");
    assert_int_equal(zmq_connect(client, s->invitation.text), 0);
    plait_span hello = plait_message_encode(s->f->arena, &(plait_message){0});
    zmq_send(client, hello.data, hello.bytes, 0);
    while (zmq_recv(monitor, NULL, 0, ZMQ_DONTWAIT) < 0)
        assert_false(plait_channel_wait(s->controller, -1, TICK_MS));
    assert_false(plait_channel_wait(s->controller, -1, 0));
    zmq_socket_monitor(client, NULL, 0);
    zmq_close(client);
    zmq_close(monitor);
    zmq_ctx_term(context);
    plait_channel_destroy(s->controller);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(a_guest_is_known_by_its_key_and_missed_when_it_goes),
        TEST_WITH_FIXTURE(the_wrong_key_is_refused_though_it_knows_the_controllers),
        TEST_WITH_FIXTURE(a_client_without_a_key_is_not_heard),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
