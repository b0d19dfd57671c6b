openapi: 3.1.0
info:
  title: lakedex
  version: "1"
  summary: Spark SQL over Parquet, CSV and JSON files and Delta Lake and Iceberg tables, with indexes.
  description: |
    Bodies are JSON whatever `Content-Type` says, and an empty body is `{}`. An unknown field or URL
    parameter is a 400 that names the nearest known one. Names ignore letter case.

    Work is a job, and the reply waits for its end. Only `?wait=SECONDS` can give 202.

    A text reply of more than 32 KiB is compressed when `Accept-Encoding` names `zstd` or `gzip`.
  license: {name: Apache-2.0, identifier: Apache-2.0}
servers:
  - url: http://127.0.0.1:7070
security:
  - {}
  - token: []

paths:
  /v1/queries:
    post:
      operationId: runStatement
      summary: Run a SQL statement
      description: >-
        A body that does not start with `{` is the bare statement. `?param_NAME=` binds `:NAME`.
        Hanging up cancels a read-only query that has no `wait`, unless another caller has rejoined it.
      parameters:
        - $ref: "#/components/parameters/Format"
        - $ref: "#/components/parameters/BigNumbers"
        - $ref: "#/components/parameters/PageSize"
        - $ref: "#/components/parameters/Wait"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/QueryRequest"}
          text/plain:
            schema: {type: string}
      responses:
        "200": {$ref: "#/components/responses/Rows"}
        "202": {$ref: "#/components/responses/Pending"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: runQuery
      summary: Run a read-only statement from a URL
      description: "`?param_NAME=` binds `:NAME`. A statement that changes something is a 405."
      parameters:
        - {name: sql, in: query, required: true, schema: {type: string}}
        - {name: engine, in: query, schema: {$ref: "#/components/schemas/Engine"}}
        - {name: use_indexes, in: query, schema: {type: boolean, default: true}}
        - {name: timeout_seconds, in: query, description: 0 for none., schema: {type: number, minimum: 0}}
        - $ref: "#/components/parameters/Format"
        - $ref: "#/components/parameters/BigNumbers"
        - $ref: "#/components/parameters/PageSize"
        - $ref: "#/components/parameters/Wait"
      responses:
        "200": {$ref: "#/components/responses/Rows"}
        "202": {$ref: "#/components/responses/Pending"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/explain:
    post:
      operationId: explain
      summary: Show a query's plans, and why each index is or is not used
      description: It takes a bare statement and `?param_NAME=` too, as a query does.
      parameters:
        - {name: format, in: query, schema: {type: string, enum: [json, table], default: json}}
        - $ref: "#/components/parameters/Wait"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/QueryRequest"
                - type: object
                  properties:
                    analyze: {type: boolean, description: Run it and add measured rows and times.}
                    hypothetical_indexes:
                      type: array
                      items: {$ref: "#/components/schemas/IndexDefinition"}
          text/plain:
            schema: {type: string}
      responses:
        "200":
          description: The explanation, or with `format=table` only its text.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Explanation"}
            text/plain:
              schema: {type: string}
        "202": {$ref: "#/components/responses/Pending"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/advice:
    post:
      operationId: advise
      summary: Propose indexes for some queries, or for those that have run
      parameters:
        - $ref: "#/components/parameters/Wait"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                queries:
                  description: By default, the recorded workload, which outlasts a restart.
                  type: array
                  maxItems: 1000
                  items:
                    oneOf:
                      - type: string
                      - type: object
                        required: [sql]
                        properties:
                          sql: {type: string}
                          params: {description: As for a query.}
                          settings: {type: object, description: As for a query.}
                          weight: {type: number, minimum: 1, default: 1, description: How often it runs.}
                budget_bytes:
                  type: integer
                  minimum: 0
                  description: For the new indexes together. By default, the size of the datasets read.
                timeout_seconds: {type: number, exclusiveMinimum: 0}
      responses:
        "200":
          description: The advice. Nothing is created.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Advice"}
        "202": {$ref: "#/components/responses/Pending"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/datasets:
    post:
      operationId: registerDataset
      summary: Register files as a dataset
      description: The same definition again is a 200, and another one a 409.
      parameters:
        - $ref: "#/components/parameters/Wait"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/DatasetDefinition"
                - required: [name, path]
      responses:
        "200": {$ref: "#/components/responses/Dataset"}
        "201": {$ref: "#/components/responses/Dataset"}
        "202": {$ref: "#/components/responses/Pending"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: listDatasets
      summary: List datasets by name
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/After"
      responses:
        "200":
          description: The datasets.
          content:
            application/json:
              schema:
                type: object
                required: [datasets]
                properties:
                  datasets: {type: array, items: {$ref: "#/components/schemas/Dataset"}}
                  next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/datasets/{name}:
    parameters:
      - $ref: "#/components/parameters/Name"
    get:
      operationId: getDataset
      summary: Show a dataset
      responses:
        "200": {$ref: "#/components/responses/Dataset"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: replaceDataset
      summary: Register a dataset or replace its definition
      description: >-
        Infers the schema again. Without `path`, the dataset keeps its files, and the `format` and
        `options` that were given unless the request has its own. Giving a path to a dataset kept in
        the home removes its files, and so needs `cascade`.
      parameters:
        - $ref: "#/components/parameters/Cascade"
        - $ref: "#/components/parameters/Wait"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/DatasetDefinition"}
      responses:
        "200": {$ref: "#/components/responses/Dataset"}
        "201": {$ref: "#/components/responses/Dataset"}
        "202": {$ref: "#/components/responses/Pending"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteDataset
      summary: Forget a dataset
      description: >-
        Registered files are never touched. A dataset with indexes, or with uploaded or written
        files, is a 409 without `cascade`.
      parameters:
        - $ref: "#/components/parameters/Cascade"
        - $ref: "#/components/parameters/Wait"
        - $ref: "#/components/parameters/IdempotencyKey"
      responses:
        "200":
          description: It is gone.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Deletion"}
        "202": {$ref: "#/components/responses/Pending"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/datasets/{name}/files/{file}:
    parameters:
      - $ref: "#/components/parameters/Name"
      - {name: file, in: path, required: true, schema: {type: string, maxLength: 255}}
      - $ref: "#/components/parameters/Wait"
      - $ref: "#/components/parameters/IdempotencyKey"
    put:
      operationId: uploadFile
      summary: Upload a file into a dataset kept in the home
      description: >-
        The first upload makes the dataset. A file of the same name is replaced atomically. One that
        does not fit the dataset is a 422 and is not kept.
      parameters:
        - {name: format, in: query, schema: {type: string}}
        - {name: options, in: query, description: A JSON object., schema: {type: string}}
        - {name: schema, in: query, description: A JSON array., schema: {type: string}}
      requestBody:
        required: true
        content:
          application/octet-stream: {}
      responses:
        "200": {$ref: "#/components/responses/Dataset"}
        "201": {$ref: "#/components/responses/Dataset"}
        "202": {$ref: "#/components/responses/Pending"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteFile
      summary: Remove an uploaded or written file
      responses:
        "200": {$ref: "#/components/responses/Dataset"}
        "202": {$ref: "#/components/responses/Pending"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/datasets/{name}/analyze:
    post:
      operationId: analyzeDataset
      summary: Gather a dataset's statistics
      parameters: &action_parameters
        - $ref: "#/components/parameters/Name"
        - $ref: "#/components/parameters/Wait"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody: {$ref: "#/components/requestBodies/JobOptions"}
      responses:
        "200": {$ref: "#/components/responses/Dataset"}
        "202": {$ref: "#/components/responses/Pending"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/indexes:
    post:
      operationId: createIndex
      summary: Create an index
      description: >-
        The same definition again joins the running job or is a 200. Another one, or any while the
        index is `DELETED`, is a 409. A failed creation leaves no index and no files.
      parameters:
        - $ref: "#/components/parameters/Wait"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/IndexDefinition"
                - $ref: "#/components/schemas/JobOptions"
                - properties: {engine: {$ref: "#/components/schemas/Engine"}}
      responses:
        "200": {$ref: "#/components/responses/Index"}
        "201": {$ref: "#/components/responses/Index"}
        "202": {$ref: "#/components/responses/Pending"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: listIndexes
      summary: List indexes by name
      parameters:
        - {name: dataset, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/After"
      responses:
        "200":
          description: The indexes.
          content:
            application/json:
              schema:
                type: object
                required: [indexes]
                properties:
                  indexes: {type: array, items: {$ref: "#/components/schemas/Index"}}
                  next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/indexes/{name}:
    get:
      operationId: getIndex
      summary: Show an index
      parameters:
        - $ref: "#/components/parameters/Name"
      responses:
        "200": {$ref: "#/components/responses/Index"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteIndex
      summary: Take an index out of use, keeping its files
      parameters: *action_parameters
      responses: &index_responses
        "200": {$ref: "#/components/responses/Index"}
        "202": {$ref: "#/components/responses/Pending"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/indexes/{name}/log:
    get:
      operationId: getIndexLog
      summary: Read an index's log, oldest first
      parameters:
        - $ref: "#/components/parameters/Name"
        - $ref: "#/components/parameters/Limit"
        - {name: after, in: query, description: An entry's id., schema: {type: integer}}
      responses:
        "200":
          description: The entries. They outlive the index.
          content:
            application/json:
              schema:
                type: object
                required: [entries]
                properties:
                  entries: {type: array, items: {$ref: "#/components/schemas/LogEntry"}}
                  next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/indexes/{name}/refresh:
    post:
      operationId: refreshIndex
      summary: Bring an index up to date with its files
      description: If nothing changed it succeeds and writes nothing.
      parameters: *action_parameters
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/JobOptions"
              properties:
                mode: {type: string, enum: [auto, full, incremental, quick], default: auto}
                engine: {$ref: "#/components/schemas/Engine"}
      responses: *index_responses

  /v1/indexes/{name}/optimize:
    post:
      operationId: optimizeIndex
      summary: Merge each bucket's files
      parameters: *action_parameters
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/JobOptions"
              properties:
                mode: {type: string, enum: [quick, full], default: quick}
                engine: {$ref: "#/components/schemas/Engine"}
      responses: *index_responses

  /v1/indexes/{name}/restore:
    post:
      operationId: restoreIndex
      summary: Put a deleted index back in use
      parameters: *action_parameters
      requestBody: {$ref: "#/components/requestBodies/JobOptions"}
      responses: *index_responses

  /v1/indexes/{name}/vacuum:
    post:
      operationId: vacuumIndex
      summary: Remove a deleted index for good, or an active one's old versions
      parameters: *action_parameters
      requestBody: {$ref: "#/components/requestBodies/JobOptions"}
      responses: *index_responses

  /v1/jobs:
    get:
      operationId: listJobs
      summary: List jobs, newest first
      parameters:
        - {name: state, in: query, schema: {$ref: "#/components/schemas/JobState"}}
        - {name: kind, in: query, schema: {$ref: "#/components/schemas/JobKind"}}
        - {name: before, in: query, description: A job's id., schema: {type: string}}
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: The jobs.
          content:
            application/json:
              schema:
                type: object
                required: [jobs]
                properties:
                  jobs: {type: array, items: {$ref: "#/components/schemas/Job"}}
                  next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/jobs/{id}:
    get:
      operationId: getJob
      summary: Show a job
      description: With `wait`, answers when the job ends or the time is up, with 200 either way.
      parameters: &job_parameters
        - $ref: "#/components/parameters/JobId"
        - $ref: "#/components/parameters/Wait"
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/jobs/{id}/result:
    get:
      operationId: getJobResult
      summary: Get what the waiting call would have answered
      description: >-
        A query's rows are kept, for 24 hours, only after a 202, paging or an `Idempotency-Key`.
        Otherwise this is a 410. The read token gets advice without its `workload`, and without the
        reasons for its `failed_queries`.
      parameters:
        - $ref: "#/components/parameters/JobId"
        - $ref: "#/components/parameters/Format"
        - $ref: "#/components/parameters/BigNumbers"
        - $ref: "#/components/parameters/PageSize"
        - {name: offset, in: query, schema: {type: integer, minimum: 0, default: 0}}
        - $ref: "#/components/parameters/Wait"
      responses:
        "200":
          description: The job's result, as its own route describes it.
          content:
            application/json:
              schema:
                anyOf:
                  - $ref: "#/components/schemas/StatementReply"
                  - $ref: "#/components/schemas/Explanation"
                  - $ref: "#/components/schemas/Advice"
                  - $ref: "#/components/schemas/Dataset"
                  - $ref: "#/components/schemas/Deletion"
                  - $ref: "#/components/schemas/Index"
            application/x-ndjson: {}
            application/vnd.apache.parquet: {}
            application/vnd.openxmlformats-officedocument.spreadsheetml.sheet: {}
            text/csv: {}
            text/plain: {}
        "201":
          description: What the job made.
          content:
            application/json:
              schema:
                anyOf:
                  - $ref: "#/components/schemas/Dataset"
                  - $ref: "#/components/schemas/Index"
        "202": {$ref: "#/components/responses/Pending"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/jobs/{id}/cancel:
    post:
      operationId: cancelJob
      summary: Stop a job
      description: >-
        Answers once the job has ended; its state says whether the cancellation came in time. An
        index returns to its last stable state.
      parameters: *job_parameters
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Problem"}

  /healthz:
    get:
      operationId: checkHealth
      summary: Whether the process answers
      security: []
      responses:
        "200": {$ref: "#/components/responses/Health"}
        default: {$ref: "#/components/responses/Problem"}
  /readyz:
    get:
      operationId: checkReadiness
      summary: Whether it takes jobs; 503 while it stops
      security: []
      responses:
        "200": {$ref: "#/components/responses/Health"}
        default: {$ref: "#/components/responses/Problem"}
  /metrics:
    get:
      operationId: getMetrics
      summary: Metrics in Prometheus's text format
      responses:
        "200": {description: The metrics., content: {text/plain: {}}}
        default: {$ref: "#/components/responses/Problem"}
  /openapi.yaml:
    get:
      operationId: getSpecification
      summary: This document
      security: []
      responses:
        "200": {description: This document., content: {application/yaml: {}}}
        default: {$ref: "#/components/responses/Problem"}
  /:
    get:
      operationId: getConsole
      summary: The web console
      security: []
      responses:
        "200": {description: The page., content: {text/html: {}}}
        default: {$ref: "#/components/responses/Problem"}
  /console/{file}:
    get:
      operationId: getConsoleFile
      summary: One of the console's own files
      security: []
      parameters:
        - {name: file, in: path, required: true, schema: {type: string}}
      responses:
        "200":
          description: The file.
          content: {text/javascript: {}, text/css: {}, text/html: {}, image/svg+xml: {}}
        default: {$ref: "#/components/responses/Problem"}
  /v1:
    get:
      operationId: listRoutes
      summary: List the routes
      security: []
      responses:
        "200":
          description: Each route as a method and a path.
          content:
            application/json:
              schema:
                type: object
                required: [service, routes]
                properties:
                  service: {const: lakedex}
                  version: {type: string}
                  engines: {type: array, items: {$ref: "#/components/schemas/Engine"}}
                  formats: {$ref: "#/components/schemas/Names"}
                  index_kinds:
                    type: array
                    items:
                      type: object
                      required: [name, description, takes_included_columns, takes_sketches]
                      properties:
                        name: {type: string}
                        description: {type: string}
                        takes_included_columns: {type: boolean}
                        takes_sketches: {type: boolean}
                  routes: {$ref: "#/components/schemas/Names"}
        default: {$ref: "#/components/responses/Problem"}

components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: "`LAKEDEX_TOKEN` for everything, or `LAKEDEX_READ_TOKEN` for GET, explain and read-only queries."

  parameters:
    Name: {name: name, in: path, required: true, schema: {type: string, maxLength: 128}}
    JobId: {name: id, in: path, required: true, schema: {type: string}}
    Wait:
      name: wait
      in: query
      description: The most seconds to wait for the job. Without it, the reply waits for its end.
      schema: {type: number, minimum: 0}
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: >-
        Scoped to the method and path. It rejoins its queued, running or succeeded job, starts anew
        after a failure or cancellation, and is a 409 with another body.
      schema: {type: string, minLength: 1, maxLength: 255}
    Format:
      name: format
      in: query
      description: Without it, `Accept` can pick CSV, JSON lines or Parquet.
      schema: {type: string, enum: [json, objects, ndjson, csv, parquet, xlsx, table], default: json}
    BigNumbers:
      name: big_numbers
      in: query
      description: "`string` quotes BIGINT and DECIMAL values in JSON."
      schema: {type: string, enum: [number, string], default: number}
    PageSize:
      name: page_size
      in: query
      description: Rows in a page. Pages are linked by `next` and by the `Link` header.
      schema: {type: integer, minimum: 1}
    Limit:
      name: limit
      in: query
      description: Items in a page; more than 10,000 counts as 10,000.
      schema: {type: integer, minimum: 1, default: 1000}
    After: {name: after, in: query, description: List names after this., schema: {type: string}}
    Cascade: {name: cascade, in: query, schema: {type: boolean, default: false}}

  requestBodies:
    JobOptions:
      content:
        application/json:
          schema: {$ref: "#/components/schemas/JobOptions"}

  responses:
    Problem:
      description: >-
        400 bad request or SQL, 401, 403, 404, 405, 409 conflict or cancelled, 410 result gone, 413
        past a limit, 422 bad data or a run-time SQL error, 429 queue full, 502 remote storage or
        Spark failed, 503 stopping, 504 timed out, 507 out of memory or disk.
      headers:
        Retry-After: {description: With 429 and 503., schema: {type: integer}}
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    Pending:
      description: The time in `wait` was up first. The job is stored and survives a crash.
      headers:
        Location: {required: true, description: The job's path., schema: {type: string}}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Job"}
    Rows:
      description: The whole result, or a page of it. It is sent only after the query succeeded.
      headers:
        Link: {description: The next page., schema: {type: string}}
        Lakedex-Job: {description: The job's id., schema: {type: string}}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/StatementReply"}
        application/x-ndjson: {}
        application/vnd.apache.parquet: {}
        application/vnd.openxmlformats-officedocument.spreadsheetml.sheet: {}
        text/csv: {}
        text/plain: {}
    Dataset:
      description: The dataset.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Dataset"}
    Index:
      description: The index.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Index"}
    Job:
      description: The job.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Job"}
    Health:
      description: It does.
      content:
        application/json:
          schema: {type: object, required: [status], properties: {status: {const: ok}}}

  schemas:
    Names: {type: array, items: {type: string}}
    Next: {type: string, description: The path of the next page.}
    Engine:
      description: "`spark` sends the work to the cluster that the flag `--spark` names."
      type: string
      enum: [local, spark]
      default: local
    Compression: {type: string, description: Parquet's codec., enum: [none, snappy, zstd, gzip, lz4, brotli]}
    Columns:
      type: array
      items:
        type: object
        required: [name, type]
        additionalProperties: false
        properties:
          name: {type: string}
          type: {type: string, examples: [INT, "DECIMAL(15,2)", ARRAY<STRING>]}
          note: {type: string, description: Why inference chose this type.}
    JobOptions:
      type: object
      properties:
        timeout_seconds: {type: number, exclusiveMinimum: 0, description: Includes time queued.}
        priority: {type: integer, default: 0, description: Higher ones leave the queue first.}

    Problem:
      type: object
      required: [status, title, code, detail]
      additionalProperties: false
      properties:
        status: {type: integer}
        title: {type: string}
        code:
          type: string
          description: Stable across versions, though later ones may add more.
          enum: [BAD_REQUEST, UNKNOWN_FIELD, INVALID_OPTION, INVALID_SCHEMA, PATH_NOT_FOUND,
                 SYNTAX_ERROR, UNSUPPORTED, UNDEFINED_TABLE, UNDEFINED_COLUMN, UNDEFINED_FUNCTION,
                 UNBOUND_PARAMETER, AMBIGUOUS_NAME, TYPE_MISMATCH, INVALID_QUERY, NESTING_TOO_DEEP,
                 UNAUTHORIZED, FORBIDDEN, NOT_FOUND, METHOD_NOT_ALLOWED, CONFLICT, CANCELLED,
                 INTERRUPTED, FILE_CHANGED, RESULT_GONE, LIMIT_EXCEEDED, BAD_FILE, BAD_VALUE,
                 IO_ERROR, INVALID_CAST, OVERFLOW, DIVIDE_BY_ZERO, INVALID_ARGUMENT, TOO_MANY_ROWS,
                 QUEUE_FULL, REMOTE_ERROR, SHUTTING_DOWN, TIMED_OUT, OUT_OF_MEMORY, DISK_FULL, INTERNAL]
        detail: {type: string}
        hint: {type: string}
        line: {type: integer, description: "In the statement or, if there is one, in `file`."}
        column: {type: integer}
        file: {type: string}
        column_name: {type: string}
        value: {type: string}
        job: {type: string}
      examples:
        - status: 400
          title: Bad Request
          code: UNDEFINED_COLUMN
          detail: column "fair" does not exist
          hint: Did you mean "fare"?
          line: 1
          column: 8

    QueryRequest:
      $ref: "#/components/schemas/JobOptions"
      required: [sql]
      properties:
        sql: {type: string}
        params:
          type: [object, array]
          description: >-
            An object for `:name`, or an array for `?`. An array value expands in `IN (:list)`, and
            `{"value", "type"}` forces a type.
        use_indexes: {type: boolean, default: true}
        settings:
          type: object
          properties:
            broadcast_threshold: {type: integer, description: Bytes; -1 for never.}
            shuffle_partitions: {type: integer, minimum: 1, maximum: 4096}
            spill_threshold: {type: integer, description: Bytes that an operator holds before it spills.}
            adaptive: {type: boolean, default: true}
            time_zone: {type: string, default: UTC}
            optional_rules: {type: boolean, default: true}
        engine: {$ref: "#/components/schemas/Engine"}
        output:
          type: object
          description: Writes the result, atomically, to a file or an S3 object under a `--write-root`.
          required: [path]
          additionalProperties: false
          properties:
            path: {type: string}
            format: {type: string, enum: [parquet, csv, json, ndjson]}
            mode: {type: string, enum: [error, overwrite], default: error}
            compression: {$ref: "#/components/schemas/Compression"}
      examples:
        - sql: SELECT zip, avg(fare) AS fare FROM trips WHERE zip IN (:zips) GROUP BY zip
          params: {zips: [78701, 78704]}
        - {sql: SELECT * FROM trips, output: {path: out/trips.parquet, mode: overwrite}}
    StatementReply:
      anyOf:
        - $ref: "#/components/schemas/QueryResult"
        - $ref: "#/components/schemas/Export"
        - {type: array, items: {type: object}, description: With `format=objects`.}
    QueryResult:
      type: object
      required: [job, columns, rows, row_count]
      additionalProperties: false
      properties:
        job: {type: string}
        columns: {$ref: "#/components/schemas/Columns"}
        rows: {type: array, items: {type: array}}
        row_count:
          type: integer
          description: The rows of all pages, or those that a statement wrote.
        next: {$ref: "#/components/schemas/Next"}
        dataset:
          description: What a statement wrote or dropped.
          anyOf: [{$ref: "#/components/schemas/Dataset"}, {$ref: "#/components/schemas/Deletion"}]
        index: {$ref: "#/components/schemas/Index"}
        stats:
          type: object
          required: [elapsed_ms, rows_scanned, bytes_scanned, files_scanned, indexes_used]
          additionalProperties: false
          properties:
            elapsed_ms: {type: number}
            rows_scanned: {type: integer}
            bytes_scanned: {type: integer}
            files_scanned: {type: integer}
            bad_rows: {type: integer}
            indexes_used: {$ref: "#/components/schemas/Names"}
            unknown_columns: {$ref: "#/components/schemas/Names"}
      examples:
        - job: 01JGH6ZQ4T8B5M2W7XK3R9CDVE
          columns: [{name: zip, type: INT}, {name: fare, type: DOUBLE}]
          rows: [[78701, 14.25], [78704, 17.5]]
          row_count: 2
          stats: {elapsed_ms: 0.4, rows_scanned: 4096, bytes_scanned: 18211, files_scanned: 2,
                  indexes_used: [by_zip]}
    Export:
      type: object
      required: [job, files, row_count]
      additionalProperties: false
      properties:
        job: {type: string}
        files: {$ref: "#/components/schemas/Names"}
        row_count: {type: integer}
      examples:
        - {job: 01JGH6ZQ4T8B5M2W7XK3R9CDVE, files: [/srv/out/trips.parquet], row_count: 400000}
    PlanNode:
      type: object
      required: [op]
      properties:
        op: {type: string}
        children: {type: array, items: {$ref: "#/components/schemas/PlanNode"}}
        estimated_rows: {type: number}
        rows: {type: integer, description: "With `analyze`, the rows that it gave."}
        elapsed_ms: {type: number, description: "With `analyze`, its own time over all threads."}
        adapted: {$ref: "#/components/schemas/Names", description: What changed at run time.}
        dataset: {type: string, description: Of a scan.}
        index: {type: [string, "null"], description: What a scan reads in the dataset's place.}
        columns: {type: array, description: Those that it reads or computes.}
        pushed_filters: {$ref: "#/components/schemas/Names", description: Of a scan.}
        strategy: {type: string, enum: [broadcast, shuffle, bucketed], description: Of a join.}
      examples:
        - {op: Scan, dataset: trips, index: by_zip, columns: [fare], estimated_rows: 6700, children: []}
    Advice:
      type: object
      required: [recommendations, unused_indexes, failed_queries, budget_bytes, estimated_bytes, estimated_speedup]
      properties:
        recommendations:
          description: In the order in which they were chosen, the most gain for each byte first.
          type: array
          items:
            type: object
            required: [index, estimated_bytes, estimated_speedup, queries]
            properties:
              index: {$ref: "#/components/schemas/IndexDefinition"}
              estimated_bytes: {type: integer}
              estimated_speedup: {type: number, description: The geometric mean over its queries.}
              queries:
                description: Those that would use it, by position in `queries` or `workload`, from 0.
                type: array
                items: {type: integer}
        unused_indexes:
          description: Active indexes of the datasets read that none of the queries uses, now or with the new ones.
          type: array
          items: {type: string}
        failed_queries:
          type: array
          items:
            type: object
            required: [query, code, detail]
            properties:
              query: {type: integer}
              code: {type: string}
              detail: {type: string}
        budget_bytes: {type: integer}
        estimated_bytes: {type: integer}
        estimated_speedup: {type: number, description: The geometric mean over all the queries.}
        workload:
          description: The recorded queries, if none were given.
          type: array
          items:
            type: object
            required: [sql, count]
            properties:
              sql: {type: string}
              count: {type: integer}

    Explanation:
      type: object
      required: [parsed, analyzed, optimized, physical, rules, indexes_used, why_not, text]
      properties:
        parsed: {$ref: "#/components/schemas/PlanNode"}
        analyzed: {$ref: "#/components/schemas/PlanNode"}
        optimized: {$ref: "#/components/schemas/PlanNode"}
        physical: {$ref: "#/components/schemas/PlanNode"}
        without_indexes: {$ref: "#/components/schemas/PlanNode"}
        rules: {$ref: "#/components/schemas/Names"}
        planning_ms: {type: number}
        candidates:
          type: array
          items:
            type: object
            properties:
              description: {type: string}
              cost: {type: number}
              indexes: {$ref: "#/components/schemas/Names"}
              chosen: {type: boolean}
        indexes_used: {$ref: "#/components/schemas/Names"}
        why_not:
          type: array
          items:
            type: object
            properties: {index: {type: string}, code: {type: string}, detail: {type: string}}
        spark:
          description: With the engine `spark`. `physical` is then the logical plan that the SQL stands for.
          type: object
          required: [sql, inputs, plan]
          properties:
            sql: {type: string, description: The query that Spark gets.}
            inputs:
              description: The views that it names.
              type: array
              items:
                type: object
                required: [name, dataset, file_count]
                properties:
                  name: {type: string}
                  dataset: {type: string}
                  index: {type: string}
                  file_count: {type: integer}
                  sql: {type: string, description: What declares the bucketed table behind it.}
            plan: {type: string, description: Spark's physical plan.}
        text: {type: string}

    DatasetDefinition:
      type: object
      properties:
        name: {type: string}
        path:
          description: A file, folder, glob or URL, or a list of them. Null for one kept in the home.
          type: [string, array, "null"]
          items: {type: string}
        format: {type: string, enum: [parquet, csv, json, delta, iceberg]}
        options:
          $ref: "#/components/schemas/DatasetOptions"
        schema: {$ref: "#/components/schemas/Columns"}
      examples:
        - {name: trips, path: data/trips/*.parquet}
        - name: prices
          path: [data/prices.csv]
          options: {delimiter: ";", decimal_mark: ","}
          schema: [{name: day, type: DATE}, {name: price, type: "DECIMAL(9,2)"}]
    PerColumn:
      description: One string for all columns, or a string for each column that is named.
      type: [string, object]
      additionalProperties: {type: string}
    DatasetOptions:
      type: object
      description: >-
        How CSV and JSON are read. What is left out is inferred, and the reply shows it. Delta Lake,
        and Parquet with a TIMESTAMP in its folders' names, take `time_zone`. Parquet also takes
        `allow_rounding`, and Iceberg takes none.
      additionalProperties: false
      properties:
        time_zone:
          type: string
          description: >-
            The zone of times that name none: in CSV and JSON, and in Delta Lake's partition values.
        on_error:
          type: string
          enum: [fail, "null", skip]
          default: fail
          description: Whether a value that doesn't fit fails the query, is NULL, or costs its row.
        encoding: {type: string, default: UTF-8, description: Any name that iconv knows.}
        date_format:
          $ref: "#/components/schemas/PerColumn"
          description: A Spark pattern such as `d/M/yyyy`, or `iso`.
        timestamp_format:
          $ref: "#/components/schemas/PerColumn"
          description: A Spark pattern such as `d/M/yyyy H:mm`, or `iso`.
        allow_leading_zeros:
          type: boolean
          description: Whether 007 may be the number 7. By default only with a declared schema.
        allow_plus_signs:
          type: [boolean, array]
          items: {type: string}
          description: >-
            Whether +44 may be the number 44, or in which columns. By default with a declared
            schema, and in columns that have negative integers too.
        allow_rounding:
          type: boolean
          description: >-
            Whether a DOUBLE may round an integer or a fraction of over 17 digits, and a timestamp
            lose its nanoseconds. By default only for text with a declared schema.
        bare_values: {type: boolean, description: JSON. Each row is the value of one column.}
        array_rows: {type: boolean, description: JSON. Each top-level array is one row.}
        row_names: {type: boolean, description: CSV. The header has no name for the first field.}
        header: {type: boolean, description: CSV. The first row names the columns.}
        header_names:
          $ref: "#/components/schemas/Names"
          description: CSV. What headers call the columns that a declared schema renames.
        delimiter: {type: string, description: CSV. One ASCII character.}
        quote: {type: string, description: CSV. One ASCII character; empty for none.}
        escape: {type: string, description: CSV. What goes before a quote inside quotes.}
        null_value:
          type: [string, array]
          items: {type: string}
          description: CSV. What means NULL besides an empty field.
        skip_rows: {type: integer, minimum: 0, description: CSV. Lines above each file's table.}
        comment: {type: string, description: CSV. Lines that start with this character are left out.}
        skip_remarks: {type: boolean, description: "CSV. Leaves out # lines above the table."}
        skip_empty_rows:
          type: boolean
          default: false
          description: CSV. Leaves out rows with nothing but delimiters.
        keep_blank_lines:
          type: boolean
          description: CSV of one column. A blank line is NULL, and `""` is the empty string.
        trim:
          type: boolean
          description: CSV. Drops the spaces around every field, so a run of them delimits only once.
        trailing_delimiter: {type: boolean, description: CSV. Rows may end with a delimiter.}
        decimal_mark:
          $ref: "#/components/schemas/PerColumn"
          description: CSV. A point or a comma.
        thousands_mark: {type: string, description: CSV. It goes between groups of three digits.}
    Dataset:
      $ref: "#/components/schemas/DatasetDefinition"
      required: [name, path, format, options, schema, indexes]
      properties:
        partition_columns: {$ref: "#/components/schemas/Names"}
        version: {type: string, description: A table's newest version or snapshot id.}
        file_count: {type: integer}
        bytes: {type: integer}
        indexes: {$ref: "#/components/schemas/Names"}
        statistics: {type: object, description: From the analyze job.}
        files:
          type: array
          description: Of a dataset kept in the home, when it is shown alone.
          items: {type: object, properties: {name: {type: string}, bytes: {type: integer}}}
        warning: {type: string, description: Why the files could not be listed.}
        empty_columns:
          $ref: "#/components/schemas/Names"
          description: After an upload, the dataset's columns for which the file has no value.
        unknown_columns:
          $ref: "#/components/schemas/Names"
          description: After an upload, the file's columns that the schema lacks.
      examples:
        - name: trips
          path: /srv/data/trips/*.parquet
          format: parquet
          options: {}
          schema: [{name: zip, type: INT}, {name: fare, type: DOUBLE}]
          file_count: 12
          bytes: 5310422
          indexes: [by_zip]
    Deletion:
      type: object
      required: [name, deleted]
      properties: {name: {type: string}, deleted: {const: true}}

    IndexDefinition:
      type: object
      required: [name, dataset]
      properties:
        name: {type: string, pattern: "^[A-Za-z0-9_][A-Za-z0-9_.-]*$", maxLength: 128}
        dataset: {type: string}
        kind: {type: string, enum: [covering, zorder, skipping, lookup], default: covering}
        indexed_columns: {$ref: "#/components/schemas/Names"}
        included_columns: {$ref: "#/components/schemas/Names"}
        sketches:
          type: array
          description: For a skipping index, in place of columns.
          items:
            type: object
            required: [type, expression]
            properties:
              type: {type: string, enum: [minmax, bloom, values]}
              expression: {type: string}
        num_buckets: {type: integer, minimum: 1, maximum: 4096}
        compression: {$ref: "#/components/schemas/Compression"}
        auto_refresh: {type: boolean, default: false}
      examples:
        - {name: by_zip, dataset: trips, indexed_columns: [zip], included_columns: [fare]}
        - {name: days, dataset: trips, kind: skipping, sketches: [{type: minmax, expression: day}]}
    IndexState:
      type: string
      enum: [CREATING, ACTIVE, REFRESHING, OPTIMIZING, DELETING, DELETED, RESTORING, VACUUMING,
             CANCELLING, DOESNOTEXIST]
    Index:
      $ref: "#/components/schemas/IndexDefinition"
      required: [state, version, use_count]
      properties:
        state: {$ref: "#/components/schemas/IndexState"}
        version: {type: integer}
        schema: {$ref: "#/components/schemas/Columns"}
        index_location: {type: string, description: The current version as plain Parquet.}
        rows: {type: integer}
        bytes: {type: integer}
        use_count: {type: integer}
        drift:
          type: object
          properties: {appended_files: {type: integer}, deleted_files: {type: integer}}
        problem:
          type: string
          description: Why its files cannot be read. Queries do without it until it is refreshed.
        warning: {type: string, description: Why the index could not be measured.}
      examples:
        - name: by_zip
          dataset: trips
          kind: covering
          indexed_columns: [zip]
          included_columns: [fare]
          state: ACTIVE
          version: 0
          rows: 400000
          bytes: 792114
          use_count: 31
          drift: {appended_files: 1, deleted_files: 0}
    LogEntry:
      type: object
      required: [id, state, action, version, time, job]
      additionalProperties: false
      properties:
        id: {type: integer}
        state: {$ref: "#/components/schemas/IndexState"}
        action:
          type: string
          enum: [create, refresh, optimize, delete, restore, vacuum, drop, cancel, rollback]
        version: {type: integer}
        time: {type: string, format: date-time}
        job: {type: string}
      examples:
        - {id: 2, state: ACTIVE, action: create, version: 0, time: "2025-01-02T09:30:01Z",
           job: 01JGH6ZQ4T8B5M2W7XK3R9CDVE}

    JobState: {type: string, enum: [QUEUED, RUNNING, SUCCEEDED, FAILED, CANCELLED]}
    JobKind:
      type: string
      enum: [query, explain, advice, export, create_view, drop_view, create_table, insert, register_dataset,
             delete_dataset, analyze, upload, delete_file, create_index, refresh_index,
             optimize_index, delete_index, restore_index, vacuum_index, drop_index]
    Job:
      type: object
      required: [id, kind, state, progress, created_at, started_at, ended_at]
      additionalProperties: false
      properties:
        id: {type: string}
        kind: {$ref: "#/components/schemas/JobKind"}
        name: {type: string, description: "The dataset, view or index that it is about."}
        state: {$ref: "#/components/schemas/JobState"}
        progress: {type: number, minimum: 0, maximum: 1}
        created_at: {type: string, format: date-time}
        started_at: {type: [string, "null"], format: date-time}
        ended_at: {type: [string, "null"], format: date-time}
        error: {$ref: "#/components/schemas/Problem"}
      examples:
        - id: 01JGH6ZQ4T8B5M2W7XK3R9CDVE
          kind: create_index
          name: by_zip
          state: RUNNING
          progress: 0.4
          created_at: "2025-01-02T09:30:00Z"
          started_at: "2025-01-02T09:30:00Z"
          ended_at: null
