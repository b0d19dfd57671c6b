/* engine/sql/schema.h: schemas as the API and the catalog hold them: [{"name", "type"}]. */
#pragma once

#include "base/json.h"
#include "engine/vector/type.h"

/* Checks the columns as a user's, and copies them into the arena. NULL gives no columns. */
enum status schema_from_json(struct arena *arena, const json_t *columns, struct schema *schema,
                             struct error *err);
/* Returns a new array. */
json_t *schema_to_json(struct arena *arena, struct schema schema);
