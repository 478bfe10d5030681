export default class extends HTMLElement {
  set trellis({ data }) {
    const letters = (data ?? []).reduce((sum, word) => sum + word.letters, 0);
    this.textContent = `${letters} letters`;
  }
}
