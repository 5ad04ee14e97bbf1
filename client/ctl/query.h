#include "client/status/query.h"
