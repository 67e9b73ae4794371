// Fitting a name into a box. Its end says most, as in "…KMeans.fit", so it is the start that goes.

// The text, or as much as fits in `width` pixels in the context's font, or "".
// With `keepStart`, for the names of GPU kernels, it is the end that goes.
function fitLabel(context, text, width, keepStart = false) {
  const fits = (candidate) => context.measureText(candidate).width <= width;
  const most = Math.floor(width / 2); // no letter is narrower
  if (text.length <= most && fits(text)) return text;
  // A letter keeps its accents, and an emoji its parts.
  const letters = (keepStart ? text.slice(0, most) : text.slice(-most)).match(
    /\p{RI}{2}|[^\p{Cs}](?:[\p{M}\p{Emoji_Modifier}]|\u200d.?)*/gsu,
  );
  if (most < 4 || !letters) return "";
  // "fit" says more than "…t".
  const lastWord = keepStart ? null : /[./:]([^./:]+)$/.exec(text.slice(-most))?.[1];
  if (lastWord && !fits(`…${lastWord}`) && fits(lastWord)) return lastWord;
  const cut = (count) =>
    keepStart ? `${letters.slice(0, count).join("")}…` : `…${letters.slice(-count).join("")}`;
  let [low, high] = [0, letters.length];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (fits(cut(middle))) low = middle;
    else high = middle - 1;
  }
  if (low < 2) return "";
  if (keepStart) return cut(low);
  // Half a word helps nobody, if whole ones follow it.
  const kept = cut(low);
  const word = kept.search(/(?<=^…)[./:].|[./:][^./:]{3}/);
  return word > 0 && word < kept.length / 2 ? `…${kept.slice(word + 1)}` : kept;
}

// Fits names that are seen together. Each entry has `text`, `width` and perhaps `keepStart`.
// Where two would be cut to the same text, each also shows where it differs.
function fitLabels(context, entries) {
  const labels = entries.map(({ text, width, keepStart }) =>
    fitLabel(context, text, width, keepStart),
  );
  const cut = entries.filter(({ text, width }, at) => labels[at] !== text && width >= 80);
  return entries.map(({ text, width, keepStart }, at) => {
    if (labels[at] === text || width < 80) return labels[at];
    const letter = (name, index) => (keepStart ? name[index] : name[name.length - 1 - index]);
    let shared = 0; // with the name that is most like it, from the end that is kept
    for (const { text: other } of cut) {
      let count = 0;
      while (other !== text && count < text.length && letter(other, count) === letter(text, count))
        count++;
      shared = Math.max(shared, count);
    }
    if (shared < labels[at].length - 1) return labels[at];
    const kept = fitLabel(context, text, 0.4 * width, keepStart);
    const room = width - context.measureText(kept).width;
    const AROUND = 3; // letters beyond the difference
    if (keepStart)
      return kept + fitLabel(context, text.slice(Math.max(0, shared - AROUND)), room, true);
    return fitLabel(context, text.slice(0, text.length - shared + AROUND), room) + kept;
  });
}
