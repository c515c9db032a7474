// `setTimeout` and its relatives.

/**
 * @typedef {object} Timer
 * @property {number} id
 * @property {number} due
 * @property {() => void} run
 * @property {number | undefined} interval
 */

/**
 * The timers that have been neither cleared nor run, by id.
 * @type {Map<unknown, Timer>}
 */
const activeTimers = new Map();

/**
 * A binary heap with the next timer first. A cleared timer stays in it until it comes to the top.
 * @type {Timer[]}
 */
const timerHeap = [];

let lastTimerId = 0;

/**
 * @param {unknown} callback
 * @param {unknown} delay
 * @param {unknown[]} values
 * @param {boolean} repeats
 * @returns {number}
 */
function addTimer(callback, delay, values, repeats) {
  if (typeof callback !== "function") {
    throw new TypeError("a timer takes a function first; to wait, write `await new Promise(done => setTimeout(done, ms))`");
  }
  // Without a least delay, the order of two timers would depend on how fast the script runs.
  const milliseconds = Math.max(Number(delay) || 0, 1);
  const timer = {
    id: ++lastTimerId,
    due: native.now() + milliseconds,
    run: () => callback(...values),
    interval: repeats ? milliseconds : undefined,
  };
  activeTimers.set(timer.id, timer);
  pushTimer(timer);
  return timer.id;
}

/** @param {unknown} id */
function clearTimer(id) {
  activeTimers.delete(id);
}

/** @returns {Timer | undefined} */
function nextTimer() {
  while (timerHeap.length > 0 && !activeTimers.has(timerHeap[0].id)) popTimer();
  return timerHeap[0];
}

/** Runs the timer that `nextTimer` has just given. */
function runNextTimer() {
  const timer = popTimer();
  if (timer.interval === undefined) {
    activeTimers.delete(timer.id);
  } else {
    timer.due = native.now() + timer.interval;
    pushTimer(timer);
  }
  timer.run();
}

/** @type {(a: Timer, b: Timer) => boolean} */
const isSooner = (a, b) => a.due < b.due || (a.due === b.due && a.id < b.id);

/** @param {Timer} timer */
function pushTimer(timer) {
  let index = timerHeap.length;
  while (index > 0 && isSooner(timer, timerHeap[(index - 1) >> 1])) {
    timerHeap[index] = timerHeap[(index - 1) >> 1];
    index = (index - 1) >> 1;
  }
  timerHeap[index] = timer;
}

/** @returns {Timer} */
function popTimer() {
  const first = timerHeap[0];
  const last = timerHeap[timerHeap.length - 1];
  timerHeap.length -= 1;
  let index = 0;
  for (let child = 1; child < timerHeap.length; child = 2 * index + 1) {
    if (child + 1 < timerHeap.length && isSooner(timerHeap[child + 1], timerHeap[child])) child += 1;
    if (isSooner(last, timerHeap[child])) break;
    timerHeap[index] = timerHeap[child];
    index = child;
  }
  if (timerHeap.length > 0) timerHeap[index] = last;
  return first;
}
