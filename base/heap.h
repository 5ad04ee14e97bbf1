/* An intrusive pairing heap. It never allocates, so none of its operations can fail. */
#pragma once

#include <stdbool.h>

#include "base/util.h"

/* A node must be zeroed before its first use. */
struct heap_node {
    struct heap_node *child, *next;
    struct heap_node *back; /* the previous sibling, or the parent if there is none */
};

struct heap {
    struct heap_node *root;
    bool (*before)(const struct heap_node *a, const struct heap_node *b);
    unsigned added; /* counts the trees that have been added below the root */
};

/* A node's key must not change while it is in the heap. */
void heap_push(struct heap *heap, struct heap_node *node);

/* Does nothing if the node is in no heap. */
void heap_remove(struct heap *heap, struct heap_node *node);

static inline bool heap_holds(const struct heap *heap, const struct heap_node *node)
{
    return node->back || heap->root == node;
}

#define heap_first(heap, type, member)                                                             \
    ((heap)->root ? container_of((heap)->root, type, member) : NULL)
