// Preloaded into a group's processes. In routers and agents, the time of day is wrong by up to ten minutes, and jumps
// ten times a second.
if (process.argv.includes('--config')) {
  const trueNow = Date.now;
  const now = () => trueNow() + (((Math.floor(trueNow() / 100) * 7919 + process.pid * 104_729) % 1201) - 600) * 1000;
  Date.now = now;
  globalThis.Date = new Proxy(Date, {
    construct: (target, args, subclass) => Reflect.construct(target, args.length > 0 ? args : [now()], subclass),
  });
}
