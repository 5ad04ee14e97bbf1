#include "daemon/connection/client_class.h"

#include <stdio.h>
#include <string.h>

static int check_choice(const struct client *client, const struct service_class *chosen,
                        struct reason *why)
{
    const struct rule *rule = client->rule;

    if (*client->socket_class)
        return fail(why, -EPERM, "class \"%s\" cannot be had through the socket of class \"%s\"",
                    chosen->name, client->socket_class);
    if (client->administers ||
        rule->other_classes & class_bit(&client->daemon->config->rules.classes, chosen))
        return 0;
    return fail(why, -EPERM, "class \"%s\" needs a rule that allows it: yours, %s, does not",
                chosen->name, rule->label);
}

int client_choose_class(struct client *client, struct reason *why)
{
    const struct classes *classes = &client->daemon->config->rules.classes;
    const struct service_class *usual = client->rule->default_class, *chosen;
    int r = 0;

    if (*client->socket_class)
        usual = classes_find(classes, client->socket_class, why);
    chosen = usual;
    if (*client->written.class_name)
        chosen = classes_find(classes, client->written.class_name, why);
    if (*client->written.class_name && !chosen)
        r = -EINVAL;
    else if (chosen != usual)
        r = check_choice(client, chosen, why);
    client->service_class = r == 0 ? chosen : usual;
    snprintf(client->class_name, sizeof(client->class_name), "%s",
             client->service_class ? client->service_class->name : "");
    return r;
}

void client_read_terms(struct client *client, const char *text)
{
    struct reason why;
    int r = contract_text_parse(text, &client->written, &client->written_why);

    if (r < 0)
        client->written_error = fail_in(&client->written_why, r, "$GPUARB_CONTRACT");
    r = client_choose_class(client, &why);
    if (r < 0) {
        client->written_error = r;
        client->written_why = why;
    }
}

/* What a rule allows in so many words stays allowed, except through the socket of a class. */
int32_t client_max_priority(const struct client *client)
{
    const struct service_class *own = client->service_class;
    int32_t by_rule = (int32_t)client->rule->max_priority;

    if (!own)
        return *client->socket_class ? MIN(by_rule, 0) : by_rule;
    if (client->rule->has_max_priority && !*client->socket_class)
        return MAX(by_rule, own->contract.priority);
    return own->contract.priority;
}

int32_t client_usual_priority(const struct client *client)
{
    int32_t asked = client->written.terms.priority;

    if (client->service_class && !(client->written.given & TERM_BIT(TERM_PRIORITY)))
        return client->service_class->contract.priority;
    return client->administers ? asked : MIN(asked, client_max_priority(client));
}

/* A class's shared terms are for all its clients together, so they permit a client nothing. */
bool client_may_have(const struct client *client, enum term_id term)
{
    const struct contract_term *row = &contract_terms[term];

    if (client->administers || (client->rule->allows[term] && !*client->socket_class))
        return true;
    return client->service_class && !row->shared && term_get(row, &client->service_class->contract);
}
