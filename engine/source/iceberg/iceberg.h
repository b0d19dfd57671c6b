/* engine/source/iceberg/iceberg.h: Apache Iceberg tables of format versions 1 and 2.
 *
 *     folder --shortlist.c, locate.c--> metadata file --metadata.c, schema.c--> manifest list
 *            --load.c, manifest.c--> data and delete files --iceberg.c, scope.c--> snapshot */
#pragma once

#include "engine/source/log/log.h"

extern const struct log_format iceberg_format;
