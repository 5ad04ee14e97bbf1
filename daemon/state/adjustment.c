#include "daemon/state/adjustment.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct list *list_for(struct daemon *daemon, enum subject_kind kind)
{
    return kind == SUBJECT_TENANT ? &daemon->tenant_adjustments : &daemon->adjustments;
}

/* A queue whose process the daemon cannot see has pid 0, and containers often have the same uid. */
static bool same_owner(const struct subject *a, const struct subject *b)
{
    bool same_tenant = strcmp(a->tenant, b->tenant) == 0;

    if (a->kind == SUBJECT_QUEUE && !a->pid)
        return same_tenant && a->uid == b->uid;
    return same_tenant || a->uid == b->uid;
}

static bool same_subject(const struct subject *a, const struct subject *b)
{
    return a->kind == b->kind && a->pid == b->pid && a->process_started == b->process_started &&
           strcmp(a->name, b->name) == 0 && strcmp(a->device, b->device) == 0 && same_owner(a, b);
}

struct adjustment *adjustment_find(struct daemon *daemon, const struct subject *subject)
{
    list_for_each (adjustment, list_for(daemon, subject->kind), struct adjustment, in_daemon) {
        if (same_subject(&adjustment->subject, subject) &&
            (subject->kind != SUBJECT_QUEUE || !adjustment->users)) {
            adjustment->users++;
            return adjustment;
        }
    }
    return NULL;
}

static void discard(struct adjustment *adjustment)
{
    list_remove(&adjustment->in_daemon);
    free(adjustment);
}

static void discard_surplus(struct daemon *daemon, uid_t uid)
{
    size_t unused = 0;

    list_for_each (adjustment, &daemon->adjustments, struct adjustment, in_daemon)
        unused += adjustment->subject.uid == uid && !adjustment->users;
    list_for_each_safe (oldest, &daemon->adjustments, struct adjustment, in_daemon) {
        if (unused > UNUSED_ADJUSTMENTS_MAX && oldest->subject.uid == uid && !oldest->users) {
            discard(oldest);
            unused--;
        }
    }
}

struct adjustment *adjustment_new(struct daemon *daemon, const struct subject *subject)
{
    struct adjustment *adjustment = calloc(1, sizeof(*adjustment));

    if (!adjustment)
        return NULL;
    adjustment->users = 1;
    adjustment->subject = *subject;
    list_append(list_for(daemon, subject->kind), &adjustment->in_daemon);
    return adjustment;
}

void adjustment_unref(struct daemon *daemon, struct adjustment *adjustment)
{
    if (!adjustment || --adjustment->users > 0)
        return;
    if (adjustment_is_empty(adjustment)) {
        discard(adjustment);
    } else if (adjustment->subject.kind != SUBJECT_TENANT && !daemon->draining) {
        list_move_to_end(&daemon->adjustments, &adjustment->in_daemon);
        discard_surplus(daemon, adjustment->subject.uid);
    }
}

static struct adjustment *find_for_tenant(const struct daemon *daemon, const char *name)
{
    list_for_each (adjustment, &daemon->tenant_adjustments, struct adjustment, in_daemon)
        if (strcmp(adjustment->subject.name, name) == 0)
            return adjustment;
    return NULL;
}

const struct adjustment *adjustment_of_tenant(const struct daemon *daemon, const char *name)
{
    return find_for_tenant(daemon, name);
}

bool tenant_is_paused(const struct daemon *daemon, const char *name)
{
    const struct adjustment *adjustment = adjustment_of_tenant(daemon, name);

    return adjustment && adjustment->pause == PAUSE_PAUSED;
}

bool adjustments_name_pid(const struct daemon *daemon, pid_t pid)
{
    list_for_each (adjustment, &daemon->adjustments, struct adjustment, in_daemon)
        if (adjustment->subject.kind == SUBJECT_QUEUE && adjustment->subject.pid == pid)
            return true;
    return false;
}

term_bits terms_shared_in_run(void)
{
    term_bits shared = 0;

    for_each_term (term)
        shared |= term->shared ? TERM_BIT(term->id) : 0;
    return shared;
}

term_bits terms_needing_permission(void)
{
    term_bits terms = 0;

    for_each_term (term)
        terms |= term->permission ? TERM_BIT(term->id) : 0;
    return terms;
}

void adjustment_set(struct adjustment *adjustment, const struct contract *from, term_bits terms,
                    bool by_admin)
{
    adjustment_unset(adjustment, terms);
    terms_copy(&adjustment->contract, from, terms);
    adjustment->given |= terms;
    adjustment->by_admin |= by_admin ? terms : 0;
}

void adjustment_unset(struct adjustment *adjustment, term_bits terms)
{
    adjustment->given &= ~terms;
    adjustment->by_admin &= ~terms;
}

/* Neither a pause nor a cap may be lost, so a term that both have takes the lower value. */
static void merge_into(struct adjustment *kept, const struct adjustment *other)
{
    for_each_term (term) {
        term_bits bit = TERM_BIT(term->id);

        if (other->given & bit && (!(kept->given & bit) || term_get(term, &other->contract) <
                                                               term_get(term, &kept->contract)))
            adjustment_set(kept, &other->contract, bit, other->by_admin & bit);
    }
    if (other->pause == PAUSE_PAUSED)
        kept->pause = PAUSE_PAUSED;
}

void adjustments_rename_tenant(struct daemon *daemon, const char *from, const char *to)
{
    struct adjustment *moved = find_for_tenant(daemon, from),
                      *waiting = find_for_tenant(daemon, to);

    list_for_each (adjustment, &daemon->adjustments, struct adjustment, in_daemon)
        if (strcmp(adjustment->subject.tenant, from) == 0)
            snprintf(adjustment->subject.tenant, sizeof(adjustment->subject.tenant), "%s", to);
    if (moved && waiting) {
        merge_into(waiting, moved);
        discard(moved);
    } else if (moved) {
        snprintf(moved->subject.name, sizeof(moved->subject.name), "%s", to);
    }
}

void adjustments_free_all(struct daemon *daemon)
{
    list_for_each_safe (adjustment, &daemon->adjustments, struct adjustment, in_daemon)
        discard(adjustment);
    list_for_each_safe (adjustment, &daemon->tenant_adjustments, struct adjustment, in_daemon)
        discard(adjustment);
}
