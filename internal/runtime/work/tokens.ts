// The two opaque texts that a leader gives a member, and gets back. A member that forges one harms only its own group.
import { crc32 } from "node:zlib";

/** What a member has last heard. */
export interface MemberCursor {
  readonly member: string;
  /** It stays as the first request gave it, since the roster has to have it before the member relies on it. */
  readonly timeoutMs: number;
  /** Differs for each lease. */
  readonly leader: string;
  /** The number of the reply. It rises with each reply of one leader. */
  readonly reply: number;
  /** Made by `generationOf`, or empty before it is known. */
  readonly generation: string;
  /** How many messages the group's consumer had delivered, which shows a later leader whether it has gone back. */
  readonly deliveries: number;
}

/** One attempt at one state of one record. */
export interface Attempt extends Pick<MemberCursor, "leader" | "reply" | "generation"> {
  /** Of the state's message in the stream. */
  readonly sequence: number;
  readonly key: string;
}

const CURSOR = /^([\w-]{1,16})\.(\d{1,6})\.([\w-]{1,16})\.(\d{1,15})\.((?:\w{1,8}-\d{1,9})?)\.(\d{1,15})$/;
const ACK_ID = /^([\w-]{1,16})\.(\d{1,15})\.([\w-]{1,32})\.(\d{1,15})\.(.{3,2100})$/s;

export function encodeCursor({ member, timeoutMs, leader, reply, generation, deliveries }: MemberCursor): string {
  return `${member}.${timeoutMs}.${leader}.${reply}.${generation}.${deliveries}`;
}

export function decodeCursor(text: string): MemberCursor | undefined {
  const [whole, member = "", timeoutMs, leader = "", reply, generation = "", deliveries] = CURSOR.exec(text) ?? [];
  return whole
    ? { member, timeoutMs: Number(timeoutMs), leader, reply: Number(reply), generation, deliveries: Number(deliveries) }
    : undefined;
}

export function encodeAckId({ leader, reply, generation, sequence, key }: Attempt): string {
  return `${leader}.${reply}.${generation}.${sequence}.${key}`;
}

export function decodeAckId(text: string): Attempt | undefined {
  const [whole, leader = "", reply, generation = "", sequence, key = ""] = ACK_ID.exec(text) ?? [];
  return whole ? { leader, reply: Number(reply), generation, sequence: Number(sequence), key } : undefined;
}

/** For attempts at one record. */
export function isSameAttempt(one: Attempt, other: Attempt | undefined): boolean {
  return one.leader === other?.leader && one.reply === other.reply;
}

/** It changes whenever a group starts over: with the stream's epoch, and each time that its consumer is made again. */
export function generationOf(epoch: string, replays: number): string {
  return `${crc32(epoch).toString(36)}-${replays % 1e9}`;
}

/** Undefined if the generation is not of this epoch. */
export function replaysIn(generation: string, epoch: string): number | undefined {
  const replays = Number(generation.split("-")[1]);
  return generation === generationOf(epoch, replays) ? replays : undefined;
}
