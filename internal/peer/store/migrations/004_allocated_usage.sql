-- Usage counts all that was allocated. core_hours and gpu_hours are work, and the rest was thrown away or never used.
ALTER TABLE usage ADD COLUMN gpu_hours REAL NOT NULL DEFAULT 0;
ALTER TABLE usage ADD COLUMN evicted_core_hours REAL NOT NULL DEFAULT 0;
ALTER TABLE usage ADD COLUMN evicted_gpu_hours REAL NOT NULL DEFAULT 0;
ALTER TABLE usage ADD COLUMN idle_core_hours REAL NOT NULL DEFAULT 0;
ALTER TABLE usage ADD COLUMN idle_gpu_hours REAL NOT NULL DEFAULT 0
