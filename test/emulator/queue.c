#include <stdlib.h>

#include "machine.h"

typedef struct entry {
    struct entry *next;
    int group;
    _Alignas(16) char data[];
} entry;

void *queue_push(queue *q, size_t bytes) {
    entry *added = malloc(sizeof *added + bytes);
    if (!added) emu_fault("out of host memory");
    added->next = NULL;
    added->group = q->groups;
    *(q->first ? &q->last->next : &q->first) = added;
    q->last = added;
    q->pushed++;
    return added->data;
}

void *queue_front(const queue *q) { return q->first ? q->first->data : NULL; }

void *queue_due(const queue *q, int pending) {
    return q->first && q->first->group < q->groups - pending ? q->first->data : NULL;
}

void queue_pop(queue *q) {
    entry *oldest = q->first;
    q->first = oldest->next;
    q->popped++;
    free(oldest);
}

void queue_clear(queue *q) {
    while (q->first) queue_pop(q);
}
