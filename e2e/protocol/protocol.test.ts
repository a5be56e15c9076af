import { afterAll, beforeAll, describe } from 'vitest';
import { testCancel } from './cancel.ts';
import { testCopy } from './copy.ts';
import { testLink } from './link.ts';
import { testLogin } from './login.ts';
import { testQueries } from './queries.ts';
import { testRandomScripts } from './random-scripts.ts';
import { testRoughClients } from './rough-clients.ts';
import { testSessionState } from './session-state.ts';
import { Servers } from './support/servers.ts';

// One file, so that every topic shares one group.
const servers = new Servers();

beforeAll(() => servers.start());
afterAll(() => servers.stop());

describe('queries', () => testQueries(servers));
describe('COPY', () => testCopy(servers));
describe('session state', () => testSessionState(servers));
describe('cancel', () => testCancel(servers));
describe('login', () => testLogin(servers));
describe('link', () => testLink(servers));
describe('rough clients', () => testRoughClients(servers));
describe('random', () => testRandomScripts(servers));
