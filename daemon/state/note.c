#include "daemon/state/note.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct record_account *record_account_for(struct list *accounts, const char *name)
{
    struct record_account *account;

    list_for_each (known, accounts, struct record_account, in_recorder) {
        if (strcmp(known->name, name) == 0) {
            known->refs++;
            return known;
        }
    }
    account = calloc(1, sizeof(*account));
    if (!account)
        return NULL;
    account->refs = 1;
    snprintf(account->name, sizeof(account->name), "%s", name);
    list_append(accounts, &account->in_recorder);
    return account;
}

void record_account_unref(struct record_account *account)
{
    if (!account || --account->refs > 0)
        return;
    list_remove(&account->in_recorder);
    free(account);
}

struct note *note_encode(const Gpuarb__Note *message)
{
    size_t size = gpuarb__note__get_packed_size(message);
    struct note *note = malloc(sizeof(*note) + size);

    if (!note)
        return NULL;
    *note = (struct note){ .refs = 1, .size = size };
    gpuarb__note__pack(message, note->data);
    return note;
}

struct note *note_ref(struct note *note)
{
    if (note)
        note->refs++;
    return note;
}

void note_unref(struct note *note)
{
    if (!note || --note->refs > 0)
        return;
    record_account_unref(note->account);
    free(note);
}

void notes_forget(struct recent_notes *recent)
{
    note_unref(recent->queue);
    note_unref(recent->steps);
    note_unref(recent->cus);
    *recent = (struct recent_notes){ 0 };
}
