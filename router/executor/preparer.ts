import type { Node } from '@pgsql/types';
import { type Done, Verdict } from '../../common/link/frames.ts';
import { describeStep, queryStep } from '../../common/link/steps.ts';
import { SqlError } from '../../common/wire/sql-error.ts';
import { CatalogView } from '../catalog/catalog-view.ts';
import type { Questions } from '../catalog/facts.ts';
import { LOOK_UP_SQL, lookUpParameters, parseAnswers } from '../catalog/look-up.ts';
import { type Description, type PlanCache, type Prepared, Scope } from '../catalog/scopes.ts';
import type { CatalogPlan, Mode, SessionPlan } from '../planner/plan.ts';
import { isQuery, plan, servesShape } from '../planner/planner.ts';
import { planSession } from '../planner/session.ts';
import { parseStatement } from '../planner/syntax.ts';
import { Described, TextRows } from '../shards/receivers.ts';
import type { Connection } from '../transaction/connection.ts';
import type { Transaction } from '../transaction/transaction.ts';
import { throwIfFailed } from '../transaction/work.ts';
import { Replan } from './replan.ts';
import { checkLimits, type Statement } from './statement.ts';

const NO_QUESTIONS: Questions = { relations: [], words: [] };
/** Each round goes one view or function deeper. */
const MAX_ROUNDS = 200;
/** Statements may name any number of things that do not exist. */
const MAX_FACTS = 100_000;

/** Finds or makes a session's plans, and fetches from the catalog what the planner asks for. */
export class Preparer {
  private readonly connection: Connection;
  private readonly cache: PlanCache;
  private scope: Scope | undefined;
  /** What `scope` was chosen for. */
  private revision = -1;
  private shard = -1;
  private pinned = false;
  /** The transaction whose own schema changes or snapshot `scope` shows. */
  private privateTo: Transaction | undefined;
  private key = '';
  private parsed: { readonly statement: Statement; readonly tree: Node } | undefined;

  constructor(connection: Connection, cache: PlanCache) {
    this.connection = connection;
    this.cache = cache;
  }

  /** The hot path: no parsing, no waiting. */
  cached(statement: Statement, mode: Mode): Prepared | undefined {
    const scope = this.currentScope();
    if (!scope) return undefined;
    if (mode === 'route' && statement.prepared?.scope === scope) return statement.prepared;
    const { plans } = this.cache;
    const { shape, text, literals } = statement.scanned;
    const prefix = keyPrefix(scope, statement, mode);
    const prepared = plans.get(prefix + shape) ?? (literals.length > 0 ? plans.get(prefix + text) : undefined);
    if (mode === 'route') statement.prepared = prepared;
    return prepared;
  }

  sessionPlan(statement: Statement): SessionPlan | undefined {
    const { text } = statement.scanned;
    const known = this.cache.sessionPlans.get(text);
    if (known) return known;
    const made = planSession(this.treeOf(statement));
    if (made) this.cache.sessionPlans.set(text, made);
    return made;
  }

  checkSyntax(statement: Statement): void {
    if (!this.cached(statement, 'route') && !this.cache.sessionPlans.has(statement.scanned.text))
      this.treeOf(statement);
  }

  treeOf(statement: Statement): Node {
    if (this.parsed?.statement !== statement) {
      checkLimits(statement.scanned);
      this.parsed = { statement, tree: parseStatement(statement.scanned.text) };
    }
    return this.parsed.tree;
  }

  /** May throw `Replan`. */
  async prepare(statement: Statement, mode: Mode): Promise<Prepared> {
    const tree = this.treeOf(statement);
    this.parsed = undefined;
    const { text, shape } = statement.scanned;
    let scope = this.currentScope() ?? (await this.lookUp(NO_QUESTIONS));
    // PostgreSQL's own errors come before any refusal of ours.
    const description =
      isQuery(tree) || 'CreateTableAsStmt' in tree ? await this.describe(text, statement.types, scope) : undefined;
    const describedIn = scope;
    for (let round = 0; round < MAX_ROUNDS && scope === describedIn; round++) {
      const made = tryPlan(() => plan(tree, statement.scanned, scope.catalog, mode, description?.types.length ?? 0));
      const questions = scope.catalog.takeQuestions();
      // A refusal may rest on facts that are out of date.
      if (questions || made instanceof Error) scope = await this.lookUp(questions ?? NO_QUESTIONS);
      if (questions || scope !== describedIn) continue;
      if (made instanceof Error) throw made;
      const prepared = { scope, plan: made, description, translations: [] };
      // DDL is seldom repeated, and may hold a password.
      if (made.kind !== 'schema') {
        this.cache.plans.set(keyPrefix(scope, statement, mode) + (servesShape(made, tree) ? shape : text), prepared);
      }
      if (mode === 'route') statement.prepared = prepared;
      return prepared;
    }
    if (scope === describedIn) throw new SqlError('54001', 'views and functions are nested too deeply');
    throw new Replan(undefined, false);
  }

  /** Asks PostgreSQL. May throw `Replan`. */
  async describe(sql: string, types: readonly number[], scope: Scope): Promise<Description> {
    const described = new Described();
    const version = scope.frozen ? 0 : scope.catalog.version;
    const done = await this.connection.aside(scope.shard, [describeStep(sql, types)], described, { version });
    if (done.verdict === Verdict.stale) throw new Replan(scope, false);
    checkAnswered(done);
    return { types: described.types, columns: described.columns };
  }

  /** The session has changed what it sees of the schema, or has undone a change. */
  schemaChanged(): void {
    this.scope = undefined;
    this.privateTo = this.connection.transaction;
    this.revision = -1;
  }

  private currentScope(): Scope | undefined {
    const { settings, transaction, channels, catalogShard } = this.connection;
    const isCurrent =
      this.revision === settings.revision && this.shard === catalogShard && this.pinned === channels.pinned;
    if (this.privateTo && this.privateTo !== transaction) this.scope = this.privateTo = undefined;
    if (!isCurrent) {
      const { database, user } = settings.identity;
      const key = JSON.stringify([database, user, settings.get('role'), settings.get('search_path'), catalogShard]);
      if (key !== this.key || this.pinned !== channels.pinned) this.scope = undefined;
      [this.key, this.revision, this.shard, this.pinned] = [key, settings.revision, catalogShard, channels.pinned];
    }
    if (this.scope?.stale) this.scope = undefined;
    if (!this.scope && !this.isPrivate()) this.scope = this.cache.scopes.get(this.key);
    return this.scope?.stale ? undefined : this.scope;
  }

  /** Temporary tables and uncommitted DDL change what names mean for this session alone. */
  private isPrivate(): boolean {
    return this.pinned || this.connection.transaction?.schemaChange !== undefined;
  }

  private async lookUp(questions: Questions): Promise<Scope> {
    const { connection, shard } = this;
    const rows = new TextRows();
    checkAnswered(await connection.aside(shard, [queryStep(LOOK_UP_SQL, lookUpParameters(questions))], rows));
    const answers = parseAnswers(rows.value);
    const { transaction } = connection;
    let scope = this.scope;
    if (!scope || scope.stale || scope.catalog.version !== answers.version || scope.catalog.size > MAX_FACTS) {
      const inSnapshot = transaction?.members.has(shard) === true && transaction.isolation !== 'read committed';
      if (scope && scope.catalog.version <= answers.version) scope.stale = true;
      scope = new Scope(new CatalogView(answers), shard, inSnapshot);
      this.scope = scope;
      this.privateTo =
        inSnapshot || transaction?.schemaChange || transaction === this.privateTo ? transaction : undefined;
      if (!inSnapshot && !this.isPrivate()) this.cache.scopes.set(this.key, scope);
    }
    scope.catalog.learn(questions, answers);
    return scope;
  }
}

/** If the shard that was asked is lost, another can answer. */
function checkAnswered(done: Done): void {
  if (done.verdict === Verdict.overtaken) throw new Replan(undefined, false);
  throwIfFailed(done);
}

function keyPrefix(scope: Scope, { types }: Statement, mode: Mode): string {
  return mode === 'route' && types.length === 0 ? scope.prefix : `${mode}${types.join()}:${scope.prefix}`;
}

function tryPlan(make: () => CatalogPlan): CatalogPlan | Error {
  try {
    return make();
  } catch (error) {
    return error as Error;
  }
}
