export const PARAMETER_NAME = '^[A-Za-z_][A-Za-z0-9_]*([.][A-Za-z_][A-Za-z0-9_]*)*$';

/** PostgreSQL parameters that a spec cannot set, because a promise of the group rests on each. */
export const OWNED_PARAMETERS: readonly string[] = [
  // Where the server lives, and who reaches it.
  'allow_alter_system',
  'cluster_name',
  'config_file',
  'data_directory',
  'external_pid_file',
  'hba_file',
  'ident_file',
  'include',
  'include_dir',
  'include_if_exists',
  'listen_addresses',
  'log_destination',
  'logging_collector',
  'password_encryption',
  'port',
  // That an acknowledged commit survives.
  'data_sync_retry',
  'fsync',
  'full_page_writes',
  'restart_after_crash',
  'synchronous_commit',
  'synchronous_standby_names',
  // Replication, failover and two-phase commit.
  'hot_standby',
  'max_prepared_transactions',
  'max_replication_slots',
  'max_slot_wal_keep_size',
  'max_wal_senders',
  'primary_conninfo',
  'primary_slot_name',
  'promote_trigger_file',
  'restore_command',
  'session_replication_role',
  'wal_level',
  'wal_log_hints',
  // That the router reads a statement as the shards do.
  'standard_conforming_strings',
];

/** Whole families of them, as regular expressions that match the start of a name. */
export const OWNED_PARAMETER_PREFIXES: readonly string[] = [
  'archive_',
  'recovery_',
  'ssl',
  'unix_socket_',
  'tranche[.]',
];
