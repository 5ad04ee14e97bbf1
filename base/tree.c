/* A treap: a search tree by key, in which no node is higher than its parent. */
#include "base/tree.h"

#include "base/hash.h"

static bool key_before(struct tree_key a, struct tree_key b)
{
    return a.major != b.major ? a.major < b.major : a.minor < b.minor;
}

/* Addresses order the nodes of one key, so that a node can be found from the root. */
static bool node_before(const struct tree_node *a, const struct tree_node *b)
{
    return key_before(a->key, b->key) ||
           (!key_before(b->key, a->key) && (uintptr_t)a < (uintptr_t)b);
}

static struct tree_node **link_towards(struct tree_node *parent, const struct tree_node *node)
{
    return node_before(node, parent) ? &parent->left : &parent->right;
}

void tree_insert(struct tree *tree, struct tree_node *node, struct tree_key key)
{
    struct tree_node **link = &tree->root, **left = &node->left, **right = &node->right, *rest;

    node->key = key;
    node->height = hash_mix(0, (uintptr_t)node) | 1;
    while (*link && (*link)->height > node->height)
        link = link_towards(*link, node);

    /* The node takes this place, and the subtree that was here is split into its two children. */
    rest = *link;
    *link = node;
    while (rest) {
        if (node_before(rest, node)) {
            *left = rest;
            left = &rest->right;
            rest = rest->right;
        } else {
            *right = rest;
            right = &rest->left;
            rest = rest->left;
        }
    }
    *left = *right = NULL;
}

void tree_remove(struct tree *tree, struct tree_node *node)
{
    struct tree_node **link = &tree->root, *left = node->left, *right = node->right;

    if (!tree_node_linked(node))
        return;
    while (*link != node)
        link = link_towards(*link, node);

    /* The node's two children are merged in its place. */
    while (left && right) {
        if (left->height > right->height) {
            *link = left;
            link = &left->right;
            left = left->right;
        } else {
            *link = right;
            link = &right->left;
            right = right->left;
        }
    }
    *link = left ? left : right;
    node->height = 0;
}

struct tree_node *tree_first_from(const struct tree *tree, struct tree_key key)
{
    struct tree_node *found = NULL;

    for (struct tree_node *at = tree->root; at; at = at == found ? at->left : at->right)
        if (!key_before(at->key, key))
            found = at;
    return found;
}

struct tree_node *tree_next(const struct tree *tree, const struct tree_node *node)
{
    struct tree_node *found = NULL;

    for (struct tree_node *at = tree->root; at; at = at == found ? at->left : at->right)
        if (node_before(node, at))
            found = at;
    return found;
}
