// The two opaque texts that a leader gives a member, and gets back. A member that forges one harms only its own group.

/** What a member has last heard. */
export interface MemberCursor {
  readonly member: string;
  /** Differs for each lease. */
  readonly leader: string;
  /** The number of the reply. It rises with each reply of one leader. */
  readonly reply: number;
  /** The group's generation, or empty before one is known. It changes whenever the group starts over. */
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

const CURSOR = /^([\w-]{1,16})\.([\w-]{1,16})\.(\d{1,15})\.([\w-]{0,32})\.(\d{1,15})$/;
const ACK_ID = /^([\w-]{1,16})\.(\d{1,15})\.([\w-]{1,32})\.(\d{1,15})\.(.{3,1500})$/s;

export function encodeCursor({ member, leader, reply, generation, deliveries }: MemberCursor): string {
  return `${member}.${leader}.${reply}.${generation}.${deliveries}`;
}

export function decodeCursor(text: string): MemberCursor | undefined {
  const [whole, member = "", leader = "", reply, generation = "", deliveries] = CURSOR.exec(text) ?? [];
  return whole ? { member, leader, reply: Number(reply), generation, deliveries: Number(deliveries) } : undefined;
}

export function encodeAckId({ leader, reply, generation, sequence, key }: Attempt): string {
  return `${leader}.${reply}.${generation}.${sequence}.${key}`;
}

export function decodeAckId(text: string): Attempt | undefined {
  const [whole, leader = "", reply, generation = "", sequence, key = ""] = ACK_ID.exec(text) ?? [];
  return whole ? { leader, reply: Number(reply), generation, sequence: Number(sequence), key } : undefined;
}
