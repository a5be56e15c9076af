const INITIAL_STATE = (0x9e3779b9 + 3923095) | 0;

/** What `hash_array_extended` adds to the hash of an array's only element. */
const ARRAY_TERM = 31;

const scratch = new DataView(new ArrayBuffer(8));

/**
 * A key's hash, column by column, each seeded with the hash so far. It is Bob Jenkins's lookup3 as PostgreSQL
 * computes it on little-endian machines. The 64 bits are kept as two int32s, so that nothing is allocated.
 */
export class RunningHash {
  private high = 0;
  private low = 0;
  private a = 0;
  private b = 0;
  private c = 0;

  reset(): void {
    this.high = this.low = 0;
  }

  value(): bigint {
    scratch.setInt32(0, this.high);
    scratch.setInt32(4, this.low);
    return scratch.getBigInt64(0);
  }

  addInt32(value: number): void {
    this.begin(4);
    this.a = (this.a + value) | 0;
    this.finish(0);
  }

  /** Folds the halves so that a value has one hash in integers of every width. */
  addInt64(value: number | bigint): void {
    let high: number;
    let low: number;
    if (typeof value === 'number') {
      high = Math.floor(value / 2 ** 32);
      low = value | 0;
    } else {
      scratch.setBigInt64(0, value);
      high = scratch.getInt32(0);
      low = scratch.getInt32(4);
    }
    this.addInt32(low ^ (high < 0 ? ~high : high));
  }

  /** Hashes the first `length` bytes. `mask` is sign-extended and XORed into their hash. */
  addBytes(bytes: Uint8Array, length: number, mask = 0): void {
    this.begin(length);
    for (let at = 0; ; at += 12) {
      const isLast = length - at < 12;
      const third = wordAt(bytes, at + 8, length);
      this.a = (this.a + wordAt(bytes, at, length)) | 0;
      this.b = (this.b + wordAt(bytes, at + 4, length)) | 0;
      this.c = (this.c + (isLast ? third << 8 : third)) | 0;
      if (isLast) break;
      this.mix();
    }
    this.finish(mask);
  }

  /** Adds a column whose hash is its seed plus `offset`. */
  addSeedPlus(offset: 0 | -1): void {
    const low = (this.low >>> 0) + ARRAY_TERM + offset;
    if (low > 0xffffffff) this.high = (this.high + 1) | 0;
    this.low = low | 0;
  }

  private begin(length: number): void {
    this.a = this.b = this.c = (INITIAL_STATE + length) | 0;
    if ((this.high | this.low) === 0) return;
    this.a = (this.a + this.high) | 0;
    this.b = (this.b + this.low) | 0;
    this.mix();
  }

  private mix(): void {
    let { a, b, c } = this;
    a = (a - c) ^ rotate(c, 4);
    c = (c + b) | 0;
    b = (b - a) ^ rotate(a, 6);
    a = (a + c) | 0;
    c = (c - b) ^ rotate(b, 8);
    b = (b + a) | 0;
    a = (a - c) ^ rotate(c, 16);
    c = (c + b) | 0;
    b = (b - a) ^ rotate(a, 19);
    this.a = (a + c) | 0;
    this.c = (c - b) ^ rotate(b, 4);
    this.b = (b + this.a) | 0;
  }

  private finish(mask: number): void {
    let { a, b, c } = this;
    c = ((c ^ b) - rotate(b, 14)) | 0;
    a = ((a ^ c) - rotate(c, 11)) | 0;
    b = ((b ^ a) - rotate(a, 25)) | 0;
    c = ((c ^ b) - rotate(b, 16)) | 0;
    a = ((a ^ c) - rotate(c, 4)) | 0;
    b = ((b ^ a) - rotate(a, 14)) | 0;
    c = ((c ^ b) - rotate(b, 24)) | 0;
    this.high = b ^ (mask >> 31);
    this.low = c ^ mask;
    this.addSeedPlus(0);
  }
}

function rotate(word: number, bits: number): number {
  return (word << bits) | (word >>> (32 - bits));
}

/** The little-endian word at an offset, padded with zeros from `end` on. */
function wordAt(bytes: Uint8Array, at: number, end: number): number {
  let word = 0;
  for (let i = Math.min(at + 4, end) - 1; i >= at; i--) word = (word << 8) | (bytes[i] as number);
  return word;
}
