import { SIZE_FUNCTIONS } from '../../common/stand-ins.ts';
import { type SqlError, unsupported } from '../../common/wire/sql-error.ts';
import type { CatalogView } from '../catalog/catalog-view.ts';
import type { Routine } from '../catalog/facts.ts';
import { wordsOf } from './words.ts';

/** What running something involves besides the tables that it names. A set of effects is these bits or-ed. */
export const Effect = {
  /** Needs what only the home shard has: standard tables, sequences, catalogs, session objects. */
  home: 1 << 0,
  /** May give another value each time. */
  volatile: 1 << 1,
  /** Reads the transaction's time where the router can put its own value. */
  time: 1 << 2,
  /** Reads the transaction's time inside a view, policy or default. */
  hiddenTime: 1 << 3,
  writes: 1 << 4,
  /** Sets or reads what `currval` and `lastval` answer from. */
  sequences: 1 << 5,
  /** Leaves state on its backend that the session needs later. */
  pins: 1 << 6,
  /** May leave unknown state on its backend. */
  soils: 1 << 7,
  /** Touches tables that it does not name. */
  opaque: 1 << 8,
  setsConfig: 1 << 9,
  converts: 1 << 10,
  locksRows: 1 << 11,
  /** Asks for the size of a table or database. */
  sizes: 1 << 12,
  statementTime: 1 << 13,
} as const;

export type Effects = number;

/** Calls for which the router supplies a value. */
export const SUPPLIED = Effect.time | Effect.statementTime | Effect.sizes;
/** Calls that the router handles only where it sees them in the statement's own text. */
export const REWRITTEN = SUPPLIED | Effect.setsConfig | Effect.converts;

const UNKNOWN_CODE = Effect.home | Effect.volatile | Effect.writes | Effect.sequences | Effect.soils | Effect.opaque;

const RUNS_SQL = /^((query|cursor|table|schema|database)_to_xml.*|ts_stat|ts_rewrite|crosstab\d?|connectby|dblink.*)$/;

const BUILTIN_EFFECTS: readonly (readonly [RegExp, Effects])[] = [
  [/^(now|transaction_timestamp)$/, Effect.time],
  [/^statement_timestamp$/, Effect.statementTime],
  [/^(nextval|setval)$/, Effect.home | Effect.sequences | Effect.writes],
  [/^(currval|lastval)$/, Effect.home | Effect.sequences],
  [new RegExp(`^(${SIZE_FUNCTIONS.join('|')})$`), Effect.home | Effect.sizes],
  [/^(has_.*_privilege|row_security_active)$/, Effect.home],
  [/^set_config$/, Effect.home | Effect.setsConfig],
  [/^create_(distributed|reference)_table$/, Effect.home | Effect.converts],
  [/^(setseed|pg_(try_)?advisory_lock(_shared)?)$/, Effect.home | Effect.pins],
  [
    /^(lo_.*|loread|lowrite|pg_notify|pg_(try_)?advisory_xact_lock.*|txid_current|pg_current_xact_id)$/,
    Effect.home | Effect.writes,
  ],
  [/^(pg_sleep.*|pg_typeof|pg_column_size|pg_size_.*|pg_collation_for|pg_input_.*)$/, 0],
  [
    /^(pg_.*|txid_.*|to_reg.*|reg[a-z]+in|format_type|(obj|col|shobj)_description|inet_(client|server)_.*)$/,
    Effect.home,
  ],
];

function builtinEffects(name: string): Effects {
  return BUILTIN_EFFECTS.find(([pattern]) => pattern.test(name))?.[1] ?? 0;
}

const TIME_WORDS = /^(current_(timestamp|date|time)|localtime(stamp)?)$/;
const WRITING_WORDS = new Set(['insert', 'update', 'delete', 'merge', 'truncate', 'copy', 'lock', 'share']);
const STATEMENT_STARTS = new Set([';', 'begin', 'then', 'else', 'loop']);
const SESSION_STATEMENTS = new Set(['set', 'reset', 'listen', 'unlisten', 'prepare', 'discard']);
const SCHEMA_STATEMENTS = new Set(['create', 'alter', 'drop', 'grant', 'revoke', 'notify', 'refresh', 'comment']);
const ROLE_WORDS = new Set(['role', 'user', 'group']);

/**
 * Follows the words in function bodies, triggers and rules to all that they might reach. It cannot resolve names
 * as PostgreSQL will, so a word counts as every relation and function that has that name.
 */
export class CodeWalk {
  effects: Effects = 0;
  private readonly catalog: CatalogView;
  /** Names the user's own code in errors. */
  private readonly subject: string;
  private readonly seen = new Set<string>();

  constructor(catalog: CatalogView, subject: string) {
    this.catalog = catalog;
    this.subject = subject;
  }

  /** Follows a call that the statement itself makes. */
  call(name: string): this {
    const { routines, operatorFunctions } = this.catalog.word(name);
    const own = routines.map((routine) => this.routine(name, routine));
    for (const effects of own) this.effects |= effects;
    return this.words(operatorFunctions, false);
  }

  words(words: readonly string[], writing: boolean): this {
    for (const word of words) {
      const key = `${writing ? 'w' : 'r'}${word}`;
      if (this.seen.has(key)) continue;
      this.seen.add(key);
      this.word(word, writing);
    }
    return this;
  }

  body(language: string, source: string): this {
    if (language !== 'sql' && language !== 'plpgsql') return this.unknownCode(`is written in ${language}`);
    const tokens = wordsOf(source);
    if (!tokens) return this.unknownCode('has a malformed body, or a name with Unicode escapes');
    for (const [index, token] of tokens.entries()) {
      if (STATEMENT_STARTS.has(tokens[index - 1] ?? ';')) this.statement(token, tokens.slice(index + 1, index + 12));
    }
    if (tokens.includes('execute')) this.unknownCode('runs dynamic SQL');
    if (tokens.some((token, index) => token === 'tranche' && tokens[index + 1] === '.')) {
      throw this.refusal('uses the tranche schema');
    }
    if (tokens.includes('information_schema')) this.effects |= Effect.home;
    if (tokens.some((token) => TIME_WORDS.test(token))) this.effects |= Effect.volatile;
    const isField = (index: number): boolean =>
      tokens[index - 1] === '.' &&
      /^(new|old)$/.test(tokens[index - 2] ?? '') &&
      !this.catalog.word(tokens[index - 2] ?? '').isSchema;
    const writing = tokens.some((token) => WRITING_WORDS.has(token));
    return this.words(
      tokens.filter((token, index) => !isField(index) && !/^[(),.;:[\]]+$/.test(token)),
      writing,
    );
  }

  private statement(verb: string, following: readonly string[]): void {
    if (following[0] === ':=' || following[0] === '=') return;
    if (SESSION_STATEMENTS.has(verb)) this.sessionChange();
    if (!SCHEMA_STATEMENTS.has(verb)) return;
    this.effects |= Effect.home | Effect.writes | Effect.opaque;
    if (verb === 'create' && following.slice(0, 2).some((word) => /^temp(orary)?$/.test(word))) {
      this.effects |= Effect.pins;
    }
    // No event trigger fires for roles, so the shard would not refuse this by itself.
    const grantsRole = (verb === 'grant' || verb === 'revoke') && !following.includes('on');
    if (grantsRole || ROLE_WORDS.has(following[0] ?? '')) {
      throw this.refusal('changes roles', 'Send that as a statement of its own, so that it reaches every shard.');
    }
  }

  private word(word: string, writing: boolean): void {
    const { relations, routines, operatorFunctions } = this.catalog.word(word);
    for (const { kind, uses, usedByWrites } of relations) {
      if (kind === 'sharded') throw this.refusal(`uses the sharded table "${word}"`);
      if (kind === 'reference' && writing) throw this.refusal(`may write to the reference table "${word}"`);
      if (kind === 'system' && writing && word === 'pg_settings') this.sessionChange();
      if (kind === 'standard' || kind === 'system') this.effects |= Effect.home;
      if (kind !== 'system') this.effects |= Effect.opaque;
      this.words(uses, writing);
      if (writing) this.words(usedByWrites, true).effects |= Effect.writes | Effect.sequences;
    }
    for (const routine of routines) {
      const effects = this.routine(word, routine);
      if (effects & Effect.setsConfig) this.sessionChange();
      // A body reads its own shard's time, which no other shard would agree with.
      if (effects & (Effect.time | Effect.statementTime)) this.effects |= Effect.volatile;
      this.effects |= effects & ~REWRITTEN;
    }
    this.words(operatorFunctions, false);
  }

  private routine(name: string, routine: Routine): Effects {
    const declared = routine.volatility === 'v' ? Effect.volatile : 0;
    if (routine.origin === 'tranche') return name === 'next_identity' ? builtinEffects('nextval') | declared : 0;
    if (RUNS_SQL.test(name)) this.unknownCode('runs dynamic SQL');
    // pg_trgm's older way to change its setting.
    if (name === 'set_limit' && routine.language === 'c') this.sessionChange();
    if (routine.origin === 'builtin') return declared | builtinEffects(name);
    this.words(routine.uses, false);
    if (routine.language === 'c' || routine.language === 'internal') return declared;
    this.body(routine.language, routine.source ?? '');
    return 0;
  }

  private sessionChange(): void {
    if (this.catalog.distributed) {
      throw this.refusal('changes settings or other session state', 'Do that in a statement of its own.');
    }
    this.effects |= Effect.home | Effect.pins;
  }

  private unknownCode(why: string): this {
    if (this.catalog.distributed) throw this.refusal(why);
    this.effects |= UNKNOWN_CODE;
    return this;
  }

  private refusal(why: string, hint = 'It would see one shard only. Send its statements from the client.'): SqlError {
    return unsupported(`${this.subject} ${why}, which is not supported`, hint);
  }
}
