#include "base/heap.h"

static void adopt(struct heap_node *parent, struct heap_node *child)
{
    child->next = parent->child;
    if (child->next)
        child->next->back = child;
    child->back = parent;
    parent->child = child;
}

/* Joins two trees, either of which may be NULL, and returns the new root. */
static inline struct heap_node *meld(const struct heap *heap, struct heap_node *a,
                                     struct heap_node *b)
{
    struct heap_node *parent;

    if (!a || !b)
        return a ? a : b;
    parent = heap->before(b, a) ? b : a;
    adopt(parent, parent == a ? b : a);
    return parent;
}

static struct heap_node *take_first(struct heap_node **siblings)
{
    struct heap_node *first = *siblings;

    if (first) {
        *siblings = first->next;
        first->next = first->back = NULL;
    }
    return first;
}

/* Joins a list of siblings into one tree. Joining them in pairs first keeps the tree shallow. */
static struct heap_node *meld_siblings(const struct heap *heap, struct heap_node *siblings)
{
    struct heap_node *pairs = NULL, *root = NULL;

    while (siblings) {
        struct heap_node *first = take_first(&siblings);
        struct heap_node *pair = meld(heap, first, take_first(&siblings));

        pair->next = pairs;
        pairs = pair;
    }
    while (pairs)
        root = meld(heap, root, take_first(&pairs));
    return root;
}

/*
 * A plain pairing heap lets the root collect any number of children, all of which the root's
 * removal must then join. Joining the newest children as a binary counter carries keeps their
 * number logarithmic, so that no single operation takes long.
 */
static void add_tree(struct heap *heap, struct heap_node *tree)
{
    struct heap_node *root = heap->root = meld(heap, heap->root, tree);

    if (root == tree)
        return;
    for (unsigned carries = heap->added++; carries % 2 && root->child->next; carries /= 2) {
        struct heap_node *first = take_first(&root->child);

        adopt(root, meld(heap, first, take_first(&root->child)));
    }
}

void heap_push(struct heap *heap, struct heap_node *node)
{
    if (heap->root)
        add_tree(heap, node);
    else
        heap->root = node;
}

/* Most heaps are tiny, and their operations are fastest with this out of line. */
__attribute__((noinline)) static void push_siblings(struct heap *heap, struct heap_node *siblings)
{
    heap_push(heap, meld_siblings(heap, siblings));
}

void heap_remove(struct heap *heap, struct heap_node *node)
{
    struct heap_node *children = node->child;

    if (heap->root == node)
        heap->root = NULL;
    else if (!node->back)
        return;
    else if (node->back->child == node)
        node->back->child = node->next;
    else
        node->back->next = node->next;

    if (node->next)
        node->next->back = node->back;
    *node = (struct heap_node){ 0 };
    if (children)
        push_siblings(heap, children);
}
