// A person's changes, kept in the browser under the digest of the content that they were made to.

const STORE = "millsight-review:";

function storedWork() {
  return Object.entries(localStorage).filter(([key]) => key.startsWith(STORE)).map(([key, text]) => [key, JSON.parse(text)]);
}

class Work {
  /** Each has an `id`, a `track` and the `bands` that were painted. */
  steps = [];
  /** By the digest of each file that this work has produced, the last step that it holds. */
  versions = {};
  /** By page, the last step that it has seen in a file on disk. */
  saved = {};
  /** The steps of any page that this one has seen saved, or was told to discard. */
  settled = [];
  /** False if the browser refuses to store anything. */
  isKept = true;

  constructor({ name, sha256, page }) {
    Object.assign(this, { key: `${STORE}${sha256}:${name}`, name, sha256, page });
    this.#withStore(() => {
      if (localStorage.getItem(this.key) === null) this.steps = this.#leftUnsaved();
    });
    this.refresh();
  }

  get latest() {
    return this.steps.at(-1)?.id ?? "";
  }

  get isSaved() {
    return this.latest === (this.saved[this.page] ?? "");
  }

  /** Whether a file holds nothing but what this page was made from, and this work. */
  knows(digest) {
    return digest === this.sha256 || digest in this.versions;
  }

  /** Takes up what another tab has done. */
  refresh() {
    if (this.isKept) this.#withStore(() => Object.assign(this, JSON.parse(localStorage.getItem(this.key))));
  }

  add(track, bands) {
    this.#change(() => this.steps.push({ id: crypto.randomUUID(), track, bands }));
  }

  undo() {
    return this.#change(() => this.steps.pop());
  }

  noteVersion(digest, step) {
    this.#change(() => (this.versions[digest] = step));
  }

  noteSaved(step) {
    this.#change(() => {
      this.saved[this.page] = step;
      this.#settle(this.steps.slice(0, this.steps.findIndex(({ id }) => id === step) + 1));
    });
  }

  /** Steps that were made to other content under this name, and never saved. Only a person can say if they still hold. */
  get stranded() {
    let found = [];
    this.#withStore(() => {
      const all = storedWork(), own = this.steps.map(({ id }) => id);
      const known = new Set([...own, ...all.flatMap(([, { settled }]) => settled)]);
      const others = all.filter(([key]) => key !== this.key && key.endsWith(`:${this.name}`));
      found = others.flatMap(([, { steps }]) => steps).filter(({ id }) => !known.has(id) && known.add(id));
    });
    return found;
  }

  adopt(steps) {
    this.#change(() => this.steps.push(...steps));
  }

  discard(steps) {
    this.#change(() => this.#settle(steps));
  }

  #settle(steps) {
    this.settled = [...new Set([...this.settled, ...steps.map(({ id }) => id)])];
  }

  #change(change) {
    this.refresh();
    const result = change(), { steps, versions, saved, settled } = this;
    this.isKept = true;
    this.#withStore(() => this.#store(JSON.stringify({ steps, versions, saved, settled })));
    return result;
  }

  /** If the browser is full, work that is all in files makes way. */
  #store(text) {
    try {
      localStorage.setItem(this.key, text);
    } catch {
      for (const [key, { steps, saved }] of storedWork()) {
        if (Object.values(saved).includes(steps.at(-1)?.id)) localStorage.removeItem(key);
      }
      localStorage.setItem(this.key, text);
    }
  }

  /** What an earlier page did after it had saved the very content that this one is made from. */
  #leftUnsaved() {
    for (const [, { steps, versions }] of storedWork()) {
      const last = steps.findIndex((step) => step.id === versions[this.sha256]);
      if (last >= 0) return steps.slice(last + 1);
    }
    return [];
  }

  #withStore(use) {
    try {
      use();
    } catch {
      this.isKept = false;
    }
  }
}
