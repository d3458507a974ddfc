// The limit: ready-made messages, copied onto a bare socket. It does nothing but count the acknowledgements.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect, type Socket } from "node:net";
import { LOOPBACK } from "../../../internal/local-servers/ports.ts";
import { offer } from "../child.ts";

const IN_FLIGHT = 2_048;

let socket: Socket;
let wire: Buffer;
let ends: number[];

offer({
  async connect(port: number) {
    socket = connect({ host: LOOPBACK, port, noDelay: true }).setEncoding("latin1");
    socket.write('CONNECT {"verbose":false,"headers":true}\r\nSUB ack 1\r\n');
    await once(socket, "data");
  },

  /** `offsets` says where each message ends. */
  load(file: string, offsets: number[]) {
    wire = readFileSync(file);
    ends = [0, ...offsets];
  },

  send() {
    const count = ends.length - 1;
    let sent = 0;
    let acknowledged = 0;
    const fill = (): void => {
      const upTo = Math.min(count, acknowledged + IN_FLIGHT);
      socket.write(wire.subarray(ends[sent], ends[upTo]));
      sent = upTo;
    };
    socket.removeAllListeners("data").on("data", (text: string) => {
      if (text.includes("PING\r\n")) socket.write("PONG\r\n");
      acknowledged += text.split("}").length - 1;
      if (sent < count && sent - acknowledged <= IN_FLIGHT * 0.75) fill();
    });
    fill();
  },
});
