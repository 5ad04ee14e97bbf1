/* An intrusive pairing heap: it never allocates, so nothing that uses it can fail. */
#pragma once

#include <stdbool.h>

#include "base/util.h"

/* Starts zeroed. */
struct heap_node {
    struct heap_node *child, *next;
    struct heap_node *back; /* the previous sibling, or the first child's parent */
};

struct heap {
    struct heap_node *root;
    bool (*before)(const struct heap_node *a, const struct heap_node *b);
};

/* A node's key must not change while it is in the heap. */
void heap_push(struct heap *heap, struct heap_node *node);

/* Harmless on a node that is in no heap. */
void heap_remove(struct heap *heap, struct heap_node *node);

static inline bool heap_holds(const struct heap *heap, const struct heap_node *node)
{
    return node->back || heap->root == node;
}

#define heap_first(heap, type, member)                                                             \
    ((heap)->root ? container_of((heap)->root, type, member) : NULL)
