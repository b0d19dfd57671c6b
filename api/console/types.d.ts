// The replies that the console reads, for `tsc --checkJs`. openapi.yaml is their full description.

interface Column { name: string; type: string; note?: string }

interface ProblemBody {
  detail: string; status?: number; code?: string; hint?: string;
  line?: number; column?: number; file?: string;
}

interface Job {
  id: string; kind: string; name?: string; state: string; progress: number;
  created_at: string; started_at: string | null; ended_at: string | null; error?: ProblemBody;
}

interface QueryResult {
  job: string; columns: Column[]; rows: unknown[][]; row_count: number;
  stats?: {
    elapsed_ms: number; rows_scanned: number; bytes_scanned: number; bad_rows?: number;
    indexes_used: string[]; unknown_columns?: string[];
  };
}

interface PlanNode {
  op: string; children?: PlanNode[]; estimated_rows?: number; rows?: number; elapsed_ms?: number;
  dataset?: string; index?: string | null; adapted?: string[]; [field: string]: unknown;
}

interface Explanation {
  parsed: PlanNode; analyzed: PlanNode; optimized: PlanNode; physical: PlanNode;
  without_indexes: PlanNode; rules: string[]; indexes_used: string[];
  why_not: { index: string; code: string; detail: string }[];
  spark?: { sql: string; plan: string };
}

interface ColumnStatistics { name: string; nulls?: number; distinct_count?: number; min?: string; max?: string }

interface Dataset {
  name: string; path: string | string[] | null; format: string; options: Record<string, unknown>;
  schema: Column[]; indexes: string[]; file_count?: number; bytes?: number; warning?: string;
  files?: { name: string; bytes: number }[]; empty_columns?: string[]; unknown_columns?: string[];
  statistics?: { rows: number; columns: ColumnStatistics[] };
}

interface IndexKind {
  name: string; description: string; takes_included_columns: boolean; takes_sketches: boolean;
}

interface IndexDefinition {
  name: string; dataset: string; kind?: string; auto_refresh?: boolean;
  indexed_columns?: string[]; included_columns?: string[];
  sketches?: { type: string; expression: string }[];
}

interface Index extends IndexDefinition {
  state: string; version: number; use_count: number; rows?: number; bytes?: number; warning?: string;
  problem?: string; drift?: { appended_files: number; deleted_files: number };
}

interface LogEntry { id: number; state: string; action: string; version: number; time: string }

interface Advice {
  recommendations: {
    index: IndexDefinition; estimated_bytes: number; estimated_speedup: number; queries: number[];
  }[];
  unused_indexes: string[]; budget_bytes: number; workload: { sql: string }[];
}

type Child = Node | string | false | null | undefined;

/** Draws a page. `name` is what follows the page in the address; `signal` ends with the visit. */
type Page = (name: string, signal: AbortSignal) => Promise<HTMLElement>;
