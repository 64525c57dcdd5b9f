// The profile, and the trees that a selection of it gives. Nothing here
// touches the document.

// load undoes encode in html.go: a JSON header, then columns of varints.
async function load(base64) {
  const text = atob(base64), packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  let at = bytes.indexOf(10) + 1;
  const profile = JSON.parse(new TextDecoder().decode(bytes.subarray(0, at)));
  for (const list of ["events", "threads", "names", "kindOf"]) profile[list] ??= [];
  const column = (Type, length) => {
    const values = new Type(length);
    for (let i = 0; i < length; i++) {
      let value = 0, scale = 1, byte;
      do {
        byte = bytes[at++];
        value += (byte & 127) * scale;
        scale *= 128;
      } while (byte > 127);
      values[i] = value;
    }
    return values;
  };

  // Nodes are in preorder under node 0, so a subtree is the range [i, end[i]).
  const count = profile.nodeCount;
  const climb = column(Int32Array, count), frame = column(Int32Array, count);
  const parent = new Int32Array(count), end = new Int32Array(count).fill(count);
  for (let i = 1; i < count; i++) {
    let above = i - 1;
    for (let n = climb[i]; n > 0; n--) {
      end[above] = i;
      above = parent[above];
    }
    parent[i] = above;
  }
  profile.nodes = {count, frame, parent, end};

  // A cell holds the samples that share a stack, an event, a thread and a time bucket.
  const cells = profile.cells = {length: profile.cellCount};
  for (const name of ["node", "event", "thread", "bucket"]) cells[name] = column(Int32Array, cells.length);
  for (const name of ["count", "period"]) cells[name] = column(Float64Array, cells.length);
  for (let i = 1; i < cells.length; i++) cells.node[i] += cells.node[i - 1];
  return profile;
}

// Weighing weighs the call tree by the samples of one event, some threads
// and a range of time buckets.
class Weighing {
  constructor(profile) {
    this.profile = profile;
    // For each node: the period and the samples that end there, and those at or under it.
    this.self = new Float64Array(profile.nodes.count);
    this.own = new Float64Array(profile.nodes.count);
    this.total = new Float64Array(profile.nodes.count);
    this.samples = new Float64Array(profile.nodes.count);
    this.inside = new Uint8Array(profile.nodes.count);
    this.childAt = new Int32Array(profile.names.length); // scratch for callers
    this.overTime = new Float64Array(profile.bucketCount);
    this.matchedOverTime = new Float64Array(profile.bucketCount);
  }

  // search marks the nodes at or under a frame for which matches is set.
  search(matches) {
    const {count, frame, parent} = this.profile.nodes, inside = this.inside;
    for (let i = 1; i < count; i++) inside[i] = inside[parent[i]] | matches[frame[i]];
  }

  weigh(event, threads, from, to) {
    const {cells, nodes} = this.profile, {self, own, total, samples, inside, overTime, matchedOverTime} = this;
    for (const sums of [self, own, overTime, matchedOverTime]) sums.fill(0);
    let matched = 0;
    for (let i = 0; i < cells.length; i++) {
      if (cells.event[i] !== event || !threads[cells.thread[i]]) continue;
      const node = cells.node[i], bucket = cells.bucket[i], period = cells.period[i];
      overTime[bucket] += period;
      matchedOverTime[bucket] += inside[node] * period;
      if (bucket < from || bucket >= to) continue;
      self[node] += period;
      own[node] += cells.count[i];
      matched += inside[node] * period;
    }
    this.matched = matched;
    total.set(self);
    samples.set(own);
    for (let i = nodes.count - 1; i > 0; i--) {
      total[nodes.parent[i]] += total[i];
      samples[nodes.parent[i]] += samples[i];
    }
  }

  // A tree's boxes are {frame, total, samples, parent, depth}. Each makes its
  // children when first asked, so the work follows what is on screen.
  tree(inverted) {
    const root = {frame: -1, total: this.total[0], samples: this.samples[0], parent: null, depth: 0, self: 0};
    return Object.assign(root, inverted ? {inverted} : {node: 0});
  }

  children(box) {
    return box.children ??= box.inverted ? this.callers(box) : this.callees(box);
  }

  callees(box) {
    const {frame, end} = this.profile.nodes, children = [];
    for (let node = box.node + 1; node < end[box.node]; node = end[node]) {
      if (this.samples[node] === 0) continue;
      children.push({
        frame: frame[node], total: this.total[node], samples: this.samples[node], self: this.self[node],
        parent: box, depth: box.depth + 1, node,
      });
    }
    return children;
  }

  // An inverted box holds the stacks that pass through it as flat pairs: the
  // next node towards the root, and the stack's leaf.
  callers(box) {
    const {frame, parent} = this.profile.nodes, {self, own, childAt} = this, children = [];
    const stacks = box.parent ? box.stacks : this.leaves();
    for (let i = 0; i < stacks.length; i += 2) {
      const node = stacks[i], leaf = stacks[i + 1];
      if (node === 0) continue;
      let child = children[childAt[frame[node]]];
      if (child?.frame !== frame[node]) {
        child = {frame: frame[node], total: 0, samples: 0, parent: box, depth: box.depth + 1, inverted: true, stacks: []};
        childAt[frame[node]] = children.push(child) - 1;
      }
      child.total += self[leaf];
      child.samples += own[leaf];
      child.stacks.push(parent[node], leaf);
    }
    box.stacks = null;
    return children.sort((a, b) => b.total - a.total || a.frame - b.frame);
  }

  leaves() {
    const stacks = new Int32Array(2 * this.own.length);
    let length = 0;
    for (let node = 1; node < this.own.length; node++) {
      if (this.own[node] === 0) continue;
      stacks[length++] = node;
      stacks[length++] = node;
    }
    return stacks.subarray(0, length);
  }

  // follow returns the box of root's tree that comes closest to a box of an
  // earlier tree.
  follow(root, earlier) {
    const frames = [];
    for (let box = earlier; box?.parent; box = box.parent) frames.push(box.frame);
    let box = root;
    while (frames.length) {
      const frame = frames.pop(), child = this.children(box).find(c => c.frame === frame);
      if (!child) break;
      box = child;
    }
    return box;
  }
}

// findFrames marks the names that hold query as text or match it as a regular
// expression. Case counts only if the query has a capital.
function findFrames(names, query) {
  const matches = new Uint8Array(names.length), flags = query === query.toLowerCase() ? "i" : "";
  if (!query) return matches;
  const patterns = [new RegExp(quoteRegExp(query), flags)];
  try {
    patterns.push(new RegExp(query, flags));
  } catch {
    // Names such as "(*T).Run" are text only.
  }
  names.forEach((name, i) => { matches[i] = patterns.some(pattern => pattern.test(name)); });
  return matches;
}

function quoteRegExp(text) {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}
