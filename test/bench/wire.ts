/** Each record's data has this field once, in a page of the watch and in a message of the stream alike. */
const MARK = '"gone":';

/** Counts the records that pass a proxy, wherever their bytes are split. */
export class RecordCounter {
  count = 0;
  readonly #tails = new WeakMap<object, string>();

  readonly tap = (bytes: Buffer, connection: object): void => {
    const text = (this.#tails.get(connection) ?? "") + bytes.toString("latin1");
    this.count += text.split(MARK).length - 1;
    this.#tails.set(connection, text.slice(1 - MARK.length));
  };
}
