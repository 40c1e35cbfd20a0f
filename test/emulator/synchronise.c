/* Barriers, and the gathering of a warp's lanes. */
#include "machine.h"

/* Runs the action that `member` waits in, if all its lanes that still live are there. */
static bool try_action(const thread *member) {
    warp *w = member->warp;
    const u32 lanes = member->mask & w->alive;
    if ((w->gathered & lanes) != lanes) return false;
    void *operands[32];
    for (int lane = 0; lane < 32; lane++) {
        const thread *t = &w->lanes[lane];
        operands[lane] = lanes >> lane & 1 ? t->operand : NULL;
        if (!(lanes >> lane & 1)) continue;
        if (t->mask != member->mask) return false;
        if (t->action != member->action) emu_fault("a warp's lanes meet in different instructions");
    }
    member->action(operands);
    for (u32 rest = lanes; rest; rest &= rest - 1) w->lanes[__builtin_ctz(rest)].awaited = NULL;
    w->gathered &= ~lanes;
    w->ready |= lanes;
    return true;
}

void gather(u32 mask, collective *action, void *operand) {
    const u32 bit = 1U << current->index % 32;
    if (!(mask & bit)) emu_fault("the mask %#x leaves this lane out", mask);
    current->mask = mask;
    current->action = action;
    current->operand = operand;
    current->warp->gathered |= bit;
    if (!try_action(current)) block_on(current->warp, "the lanes", mask);
}

void gather_whole_warp(collective *action, void *operand) {
    if (current->warp->alive != ~0U) emu_fault("an aligned instruction needs all 32 lanes");
    gather(~0U, action, operand);
}

static void exchange(void *const lanes[32]) {
    u32 ballot = 0;
    for (int lane = 0; lane < 32; lane++)
        if (lanes[lane] && ((emu_exchange *)lanes[lane])->value) ballot |= 1U << lane;
    for (int lane = 0; lane < 32; lane++) {
        emu_exchange *mine = lanes[lane];
        if (!mine) continue;
        const emu_exchange *source = lanes[mine->source];
        mine->result = source ? source->value : ~0ULL;
        mine->ballot = ballot;
    }
}

void emu_exchange_lanes(u32 mask, emu_exchange *mine) { gather(mask, exchange, mine); }

static bool try_barrier(block *where, barrier *b) {
    if (b->arrived == 0 || b->arrived < (b->expected ? b->expected : where->alive)) return false;
    for (int i = 0; i < running.threads; i++)
        if (where->threads[i].awaited == b) where->threads[i].votes = b->votes;
    current->votes = b->votes;
    *b = (barrier){0};
    wake(where, b);
    return true;
}

int emu_barrier(int id, int threads, int vote) {
    if (id < 0 || id >= NAMED_BARRIERS || threads % 32 || threads > running.threads + 31)
        emu_fault("there is no barrier %d for %d threads", id, threads);
    barrier *b = &current->block->barriers[id];
    if (b->arrived > 0 && b->expected != threads)
        emu_fault("barrier %d is in use for %d threads, not %d", id, b->expected, threads);
    b->expected = threads;
    b->arrived++;
    b->votes += vote != 0;
    if (!try_barrier(current->block, b)) block_on(b, "barrier", (u32)id);
    return current->votes;
}

static int cluster_arrivals, cluster_phase;

void reset_cluster_barrier(void) { cluster_arrivals = cluster_phase = 0; }

static void try_cluster_barrier(void) {
    int alive = 0;
    for (int rank = 0; rank < running.blocks; rank++) alive += blocks[rank].alive;
    if (cluster_arrivals == 0 || cluster_arrivals < alive) return;
    cluster_arrivals = 0;
    cluster_phase++;
    for (int rank = 0; rank < running.blocks; rank++) wake(&blocks[rank], &cluster_phase);
}

void emu_cluster_arrive(void) {
    current->cluster_phase++;
    cluster_arrivals++;
    try_cluster_barrier();
}

void emu_cluster_wait(void) {
    while (cluster_phase < current->cluster_phase) block_on(&cluster_phase, "the cluster", 0);
}

/* A thread that returns no longer counts. */
void release_after_return(void) {
    warp *w = current->warp;
    for (u32 rest = w->gathered; rest; rest &= (rest - 1) & w->gathered)
        try_action(&w->lanes[__builtin_ctz(rest)]);
    try_barrier(current->block, &current->block->barriers[0]);
    if (current->cluster_phase > cluster_phase) cluster_arrivals--;
    try_cluster_barrier();
}
