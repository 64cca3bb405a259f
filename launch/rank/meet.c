#include "launch/rank/meet.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "launch/job/card.h"
#include "launch/job/door.h"
#include "launch/rank/serve.h"

/* A rank on its way to the controller. */
typedef struct guest {
    plait_arena *arena;
    plait_rank rank;
    plait_board board;
    plait_control_request line;
    plait_key_pair keys;
} guest;

static plait_status count_local_ranks(plait_world *world, int32_t *count, plait_error *error) {
    *count = world->local_size;
    return plait_world_broadcast(world, count, sizeof *count, 0, error);
}

static plait_status exchange_cards(guest *self, plait_error *error) {
    plait_world *world = self->rank.world;
    if (world->rank >= self->rank.relay.first_remote)
        PLAIT_TRY(plait_network_make_keys(&self->keys, error));
    plait_card own = {.edition = PLAIT_EDITION,
                      .fingerprint = plait_affinity_fingerprint(),
                      .local_rank = world->local_rank,
                      .key = self->keys.public};
    (void)gethostname(own.host, sizeof own.host - 1);
    plait_card *cards = PLAIT_NEW(self->arena, plait_card, world->size);
    int64_t *sizes = PLAIT_NEW(self->arena, int64_t, world->size);
    for (int32_t i = 0; i < world->size; i++)
        sizes[i] = sizeof own;
    PLAIT_TRY(plait_world_all_gather(world, &own, cards, sizes, PLAIT_U8, error));
    world->bytes_sent = 0;
    if (world->rank == 0)
        self->line.cards = (plait_span){cards, (size_t)world->size * sizeof own};

    uint64_t *fingerprints = PLAIT_NEW(self->arena, uint64_t, world->local_size);
    for (int32_t i = 0; i < world->local_size; i++)
        fingerprints[i] = cards[world->rank - world->local_rank + i].fingerprint;
    self->rank.holdings.placement = (plait_placement_request){.local_rank = world->local_rank,
                                                              .local_ranks = world->local_size,
                                                              .fingerprints = fingerprints};
    return PLAIT_OK;
}

/* This and the next leave the rank without a channel if the job ends before they get in. */
static plait_status enter_by_door(guest *self, const char *folder, plait_error *error) {
    const plait_world *world = self->rank.world;
    int connection;
    int file;
    if (!plait_door_knock(folder, world->rank, &connection, &file))
        return PLAIT_OK;
    self->line.lifeline = connection;
    PLAIT_TRY(plait_board_attach(&self->board, file, world->size, error));
    return plait_channel_connect(folder, world->rank, &self->line.channel, error);
}

static plait_status enter_by_network(guest *self, plait_error *error) {
    plait_span news;
    PLAIT_TRY(plait_courier_announce(self->rank.relay.courier, self->arena, &news, error));
    if (news.bytes == 0)
        return PLAIT_OK;
    plait_message invitation;
    PLAIT_TRY(plait_message_decode(self->arena, news, &invitation, error));
    PLAIT_TRY(plait_board_create(&self->board, self->rank.world->size, error));
    PLAIT_TRY(plait_network_dial(&invitation, &self->keys, &self->line.channel, error));
    self->line.lifeline = plait_network_copy_connection(self->line.channel, 0);
    return PLAIT_OK;
}

static plait_status attend(guest *self, const plait_meeting *meeting, plait_error *error) {
    plait_rank *rank = &self->rank;
    plait_world *world = rank->world;
    plait_relay *relay = &rank->relay;
    PLAIT_TRY(count_local_ranks(world, &relay->first_remote, error));
    PLAIT_TRY(exchange_cards(self, error));
    char folder[PATH_MAX] = "";
    (void)snprintf(folder, sizeof folder, "%s", meeting->folder ? meeting->folder : "");
    PLAIT_TRY(plait_world_broadcast(world, folder, sizeof folder, 0, error));
    PLAIT_TRY(
        plait_courier_create(self->arena, world, relay->first_remote, &relay->courier, error));
    PLAIT_TRY(world->rank < relay->first_remote ? enter_by_door(self, folder, error)
                                                : enter_by_network(self, error));
    if (self->line.channel) {
        PLAIT_TRY(plait_control_start(&self->line, &rank->control, error));
        plait_beacon_stop(meeting->beacon);
        plait_rank_serve(rank);
        plait_control_destroy(rank->control);
        plait_holdings_free(&rank->holdings);
    }
    /* The remote ranks are still waiting to hear of a controller. */
    if (world->rank == 0 && relay->courier && !rank->has_invited)
        return plait_courier_announce(relay->courier, self->arena, &(plait_span){0}, error);
    return PLAIT_OK;
}

plait_status plait_rank_meet(plait_world *world, const plait_meeting *meeting, plait_error *error) {
    guest self = {.arena = plait_arena_create(),
                  .rank = {.world = world,
                           .relay = {.board = &self.board, .rank = world->rank},
                           .holdings = {.board = &self.board}},
                  .line = {.lifeline = -1, .board = &self.board, .grace_s = meeting->grace_s}};
    plait_status status = attend(&self, meeting, error);
    plait_channel_destroy(self.line.channel);
    plait_board_close(&self.board);
    if (self.line.lifeline >= 0)
        close(self.line.lifeline);
    plait_arena_destroy(self.arena);
    return status;
}
