// Loaded into `contractbus serve`. A call moves its wall clock forward, so that gones reach their age without the wait.
process.on("message", ({ args: [ms] }) => {
  const before = Date.now;
  Date.now = () => before() + ms;
  process.send({});
});
process.channel.unref();
