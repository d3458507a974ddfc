// A module hook that puts the stream's test client on the build, so that both ways of reading are compiled alike.
export function resolve(specifier, context, nextResolve) {
  const isSource = context.parentURL?.includes("/support/stream-client.ts") && specifier.startsWith("../../");
  return nextResolve(isSource ? specifier.replace(/^\.\.\/\.\.\/(.*)\.ts$/, "../../dist/$1.js") : specifier, context);
}
