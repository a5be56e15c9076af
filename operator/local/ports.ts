import { randomInt } from 'node:crypto';
import { createSocket, type Socket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';

export const LOOPBACK = '127.0.0.1';

// Below the ports that the kernel gives to outgoing connections, one of which could take a restarting member's.
const FREE_RANGE = [12_000, 30_000] as const;
const ATTEMPTS = 200;

/**
 * TCP ports for processes that will listen on them later, and again after each restart. Holding the UDP port of the
 * same number tells other groups on this machine that one is taken.
 */
export class Ports {
  readonly #held: Socket[] = [];

  /** Claims `count` ports from `first` on, or none, and then says which was the first that it could not have. */
  async claim(first: number, count: number): Promise<{ port: number; code: string | undefined } | undefined> {
    const before = this.#held.length;
    for (let port = first; port < first + count; port++) {
      try {
        const marker = createSocket('udp4').unref();
        this.#held.push(marker);
        await once(marker.bind(port, LOOPBACK), 'listening');
        const trial = createServer((visitor) => visitor.destroy()).listen(port, LOOPBACK);
        await once(trial, 'listening');
        await once(trial.close(), 'close');
      } catch (error) {
        for (const marker of this.#held.splice(before)) marker.close();
        return { port, code: (error as NodeJS.ErrnoException).code };
      }
    }
    return undefined;
  }

  /** Claims `count` ports in a row, anywhere or at the first place from `near` on, and gives the first. */
  async claimFree(count: number, near?: number): Promise<number> {
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      const first = near === undefined ? randomInt(...FREE_RANGE) : near + attempt;
      if (first + count <= 65_536 && !(await this.claim(first, count))) return first;
    }
    throw new Error(`found no ${count} free ports in a row on ${LOOPBACK}`);
  }

  release(): void {
    for (const marker of this.#held.splice(0)) marker.close();
  }
}
