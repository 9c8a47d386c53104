// What both pages do with arrays: read them from the page, search them, and keep within them.

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** The bytes that `report/embedding.py` compressed. A mailed report may meet a browser with no `fromBase64`. */
async function decompressed(base64) {
  const packed = Uint8Array.fromBase64?.(base64) ?? Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** The first of `count` positions that passes a test which all later ones pass too. */
function firstThat(count, passes) {
  let low = 0;
  for (let high = count; low < high; ) {
    const middle = (low + high) >>> 1;
    if (passes(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}
