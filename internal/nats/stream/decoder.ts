import { type Address, keyOf } from "../../../api/addresses.ts";
import { checker } from "../../../api/check.ts";
import { orUndefined } from "../../../api/errors.ts";
import { type Message, messageSchema, messageType } from "../../../api/messages.ts";
import { type AnyChange, forEachFormat } from "../../../api/topics.ts";
import { validTraceparent } from "../../../api/traces.ts";
import type { Entry } from "../../runtime/feed.ts";

const checkOf = forEachFormat((format) => checker(messageSchema(format)));

/** A message that has been checked against its topic's schema and its own subject. */
export class DecodedMessage implements Entry {
  readonly key: string;
  readonly workspace: string;
  readonly gone: boolean;
  /** The message is a gone for a record that still exists, under another contract. */
  readonly moved: boolean;
  readonly address: Address;
  readonly uid: string;
  readonly sourceUri: string;
  readonly term: number;
  readonly digest: string;
  /** Set by a reader that has found the message to be no part of a replay. Only then is its context passed on. */
  isLive = false;
  readonly #text: string;
  #unread: Message | undefined;

  private constructor(address: Address, text: string, message: Message) {
    const { data } = message;
    this.key = keyOf(address);
    this.workspace = data.workspace;
    this.gone = data.gone;
    this.moved = data.gone && data.movedTo !== undefined;
    this.address = address;
    this.uid = data.uid;
    this.sourceUri = message.source;
    this.term = Number(message.term);
    this.digest = message.digest;
    this.#text = text;
    this.#unread = message;
  }

  /** Returns undefined for any text that the bus could not have written to this address. */
  static from(address: Address, text: string): DecodedMessage | undefined {
    const message = orUndefined(() => checkOf(address.topic)(JSON.parse(text)));
    const fits = message?.data.workspace === address.workspace && message.data.name === address.name;
    const isOfTopic = fits && [false, true].some((gone) => message.type === messageType(address.topic, gone));
    return isOfTopic ? new DecodedMessage(address, text, message) : undefined;
  }

  read(): AnyChange {
    const message: Message = this.#unread ?? JSON.parse(this.#text);
    this.#unread = undefined;
    const traceparent = this.isLive ? validTraceparent(message.traceparent) : undefined;
    return Object.assign(message.data, { key: this.key }, traceparent && { traceparent });
  }
}
