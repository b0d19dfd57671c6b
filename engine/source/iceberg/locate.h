/* engine/source/iceberg/locate.h: from a dataset's path to its current metadata. */
#pragma once

#include "engine/source/iceberg/metadata.h"

/* Whether the request's path is a metadata file, or a folder that has some. */
enum status metadata_detect(const struct log_request *request, bool *is_table, struct error *err);
/* The metadata that the path stands for now. It fails if the files leave that in doubt. */
enum status metadata_locate(const struct log_request *request, const struct metadata **metadata,
                            struct error *err);
