export default class extends HTMLElement {
  set trellis({ data }) {
    this.textContent = `${data?.length ?? 0} files measured`;
  }
}
