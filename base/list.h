/* An intrusive, circular, doubly linked list. A head and a link are the same type. */
#pragma once

#include <stdbool.h>

#include "base/util.h"

struct list {
    struct list *prev, *next;
};

static inline void list_init(struct list *list)
{
    list->prev = list->next = list;
}

static inline bool list_empty(const struct list *head)
{
    return head->next == head;
}

/* Returns whether the link is in a list. The link must have been initialised. */
static inline bool list_linked(const struct list *link)
{
    return link->next != link;
}

static inline size_t list_length(const struct list *head)
{
    size_t length = 0;

    for (const struct list *link = head->next; link != head; link = link->next)
        length++;
    return length;
}

static inline void list_insert_before(struct list *position, struct list *link)
{
    link->prev = position->prev;
    link->next = position;
    position->prev->next = link;
    position->prev = link;
}

static inline void list_append(struct list *head, struct list *link)
{
    list_insert_before(head, link);
}

/* Does nothing to an initialised link that is in no list. */
static inline void list_remove(struct list *link)
{
    link->prev->next = link->next;
    link->next->prev = link->prev;
    list_init(link);
}

static inline void list_move_to_end(struct list *head, struct list *link)
{
    list_remove(link);
    list_append(head, link);
}

/* Moves all the items of `from` to the end of `head`. */
static inline void list_splice(struct list *head, struct list *from)
{
    if (list_empty(from))
        return;
    from->next->prev = head->prev;
    from->prev->next = head;
    head->prev->next = from->next;
    head->prev = from->prev;
    list_init(from);
}

static inline void *list_owner(const struct list *head, struct list *link, size_t offset)
{
    return link == head ? NULL : (char *)link - offset;
}

static inline void *list_pop_owner(struct list *head, size_t offset)
{
    struct list *link = head->next;

    if (link == head)
        return NULL;
    head->next = link->next;
    link->next->prev = head;
    list_init(link);
    return (char *)link - offset;
}

/* These macros yield NULL if there is no such item. */
#define list_at(head, link, type, member) ((type *)list_owner(head, link, offsetof(type, member)))
#define list_first(head, type, member) list_at(head, (head)->next, type, member)
#define list_last(head, type, member) list_at(head, (head)->prev, type, member)
#define list_pop(head, type, member) ((type *)list_pop_owner(head, offsetof(type, member)))

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments declare a variable. */
#define list_for_each(item, head, type, member)                                                    \
    for (type *item = list_first(head, type, member); item;                                        \
         item = list_at(head, item->member.next, type, member))

/* The body may remove item, and only item. */
#define list_for_each_safe(item, head, type, member)                                               \
    for (type *item = list_first(head, type, member), *item##_next = NULL;                         \
         item && (item##_next = list_at(head, item->member.next, type, member), true);             \
         item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */
