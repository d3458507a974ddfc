/** PowerShell's `>` writes UTF-16. The decoder drops any byte order mark. */
export function decodeText(content: Buffer): string {
  const mark = content.length < 2 ? 0 : content.readUInt16BE(0);
  return new TextDecoder(mark === 0xfffe ? "utf-16le" : mark === 0xfeff ? "utf-16be" : "utf-8").decode(content);
}
