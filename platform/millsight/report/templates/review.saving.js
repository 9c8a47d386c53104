// Saving. Work counts as saved only once it has been read back from a file, and never replaces content that is new to it.

async function sha256(blob) {
  return new Uint8Array(await crypto.subtle.digest("SHA-256", await blob.arrayBuffer())).toHex();
}

/** Each action answers with what to tell the user, or throws the reason why it was not done. */
class Saver {
  #handle = null;

  /** `chooser` is a file input, for browsers that cannot write to a file. */
  constructor(data, sheet, work, chooser) {
    Object.assign(this, { data, sheet, work, chooser, stem: data.name.replace(/\.[^.]*$/, "") });
  }

  async save() {
    const { name, isReplaceable } = this.data, handle = this.#handle ?? (await this.#choose());
    this.#handle = null;
    const file = await handle.getFile(), found = await sha256(file), losesNothing = isReplaceable || found in this.work.versions;
    const canWrite = losesNothing && (await handle.requestPermission?.({ mode: "readwrite" })) === "granted";
    if (!this.sheet.isWhole) await this.#read(file, found);
    const version = await this.#version();
    if (found !== version.digest) {
      if (!this.work.knows(found)) {
        throw new Error(`${file.name} is not the ${name} that this page was made from, and may hold newer work. ` +
          "Run the label command again: the new page offers this one's changes. Or download a copy.");
      }
      const why = losesNothing ? "This browser cannot write to it" : "It has columns or rows that this page would not keep";
      if (!canWrite) return `${why}, so ${this.#download(version)}`;
      await this.#write(handle, version);
    }
    this.work.noteSaved(version.step);
    if (canWrite) this.#handle = handle;
    return `Saved in ${file.name}.`;
  }

  async downloadCopy() {
    await this.open();
    return this.#download(await this.#version());
  }

  async downloadChecked() {
    await this.open();
    return `${this.#send(await withoutDrafts(this.sheet.toBlob()), "checked")} has gone to the browser's downloads.`;
  }

  /** Asks for a labels file that is too long for the page to hold. */
  async open() {
    if (this.sheet.isWhole) return;
    const file = await (await this.#choose()).getFile();
    await this.#read(file, await sha256(file));
  }

  async #read(file, digest) {
    if (digest !== this.data.sha256) {
      throw new Error(`${file.name} is not the ${this.data.name} that this page was made from. ` +
        "If it has been saved since, run the label command again.");
    }
    this.sheet.open(new Uint8Array(await file.arrayBuffer()));
  }

  /** A dialog for saving would empty the file before it could be compared, so this is one for opening. */
  async #choose() {
    if (globalThis.showOpenFilePicker) return (await showOpenFilePicker({ id: "labels" }))[0];
    const { promise, resolve, reject } = Promise.withResolvers();
    const oncancel = () => reject(new DOMException("", "AbortError"));
    const onchange = () => resolve(this.chooser.files[0]);
    Object.assign(this.chooser, { value: "", onchange, oncancel }).click();
    const file = await promise;
    return { getFile: () => file };
  }

  async #version() {
    this.work.refresh();
    this.sheet.apply(this.work.steps);
    if (!this.work.steps.every((step) => this.sheet.tracks.has(step.track))) {
      throw new Error("some changes are to logs that this page lacks. Run the label command again with all of them.");
    }
    const step = this.work.latest, blob = this.sheet.toBlob(), digest = await sha256(blob);
    this.work.noteVersion(digest, step);
    return { step, blob, digest };
  }

  async #write(handle, { blob, digest }) {
    const stream = await handle.createWritable();
    await stream.write(blob);
    await stream.close();
    if ((await sha256(await handle.getFile())) !== digest) throw new Error("the file does not hold what was written.");
  }

  /** Under a name of its own, so that it replaces nothing unasked. */
  #download({ blob, digest }) {
    return `${this.#send(blob, digest.slice(0, 6))} has gone to the browser's downloads. ` +
      "It counts as saved once you press Save labels and choose it.";
  }

  #send(blob, suffix) {
    const download = `${this.stem}-${suffix}.csv`;
    Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download }).click();
    return download;
  }
}
