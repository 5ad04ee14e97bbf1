/*
 * What the configuration says about shares beyond weights and caps: the minimums of classes and
 * tenants, the scope of a tenant's priorities, and the user whose weight a tenant shares.
 */
#pragma once

#include "daemon/state/device.h"
#include "daemon/state/tenant.h"

/* Refuses rules whose minimums do not fit beside what the open queues have been promised. */
int shares_check_rules(const struct daemon *daemon, const struct rules *rules, struct reason *why);

/* Gives the device the minimums of the current configuration. */
void shares_set_aside(struct device *device, const struct rules *rules);

/* Returns the minimum that the class's members share on the device. The class may be NULL. */
struct minimum *shares_minimum_of_class(struct device *device, const struct rules *rules,
                                        const struct service_class *service_class);

/* Refuses a minimum that `set` would give to the tenant of this name, if it does not fit. */
int shares_check_tenant_minimum(const struct daemon *daemon, const char *name, uint32_t percent,
                                struct reason *why);

/* Gives the tenant's terms to the arbiters. Call this when its rule or its adjustment changes. */
void shares_follow_rule(struct tenant *tenant);

/* Call this before a tenant is freed. */
void shares_leave(struct tenant *tenant);

/* The name of the tenant whose weight this tenant shares, or empty text. */
char *shares_user_of(struct tenant *tenant);
