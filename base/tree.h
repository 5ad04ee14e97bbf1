/*
 * An intrusive search tree, for what must be searched by key or walked in order. It never
 * allocates, and each operation takes logarithmic time. A zeroed struct is an empty tree.
 */
#pragma once

#include <stdbool.h>

#include "base/util.h"

/* Keys compare by `major`, and then by `minor`. Several nodes may have the same key. */
struct tree_key {
    int64_t major, minor;
};

/* A node must be zeroed before its first use. */
struct tree_node {
    struct tree_node *left, *right;
    struct tree_key key;
    uint64_t height; /* random, and 0 while the node is in no tree */
};

struct tree {
    struct tree_node *root;
};

static inline bool tree_node_linked(const struct tree_node *node)
{
    return node->height;
}

void tree_insert(struct tree *tree, struct tree_node *node, struct tree_key key);

/* Does nothing if the node is in no tree. */
void tree_remove(struct tree *tree, struct tree_node *node);

/* The first node whose key is at least this key, and the node after this node; or NULL. */
struct tree_node *tree_first_from(const struct tree *tree, struct tree_key key);
struct tree_node *tree_next(const struct tree *tree, const struct tree_node *node);

static inline void *tree_owner(struct tree_node *node, size_t offset)
{
    return node ? (char *)node - offset : NULL;
}

/* Yields the struct that contains the node, or NULL for a NULL node. */
#define tree_item(node, type, member) ((type *)tree_owner(node, offsetof(type, member)))
