// A table that can be sorted, and that draws long lists a page at a time.
import { remember } from "../route";
import { button } from "./controls";
import { type Child, h, present } from "./dom";
import { count } from "./format";

export interface Column<Row> {
  title: string;
  cell: (row: Row) => Child;
  /** A name takes the spare width. Narrow screens drop what is minor, and then what is secondary. */
  kind?: "name" | "text" | "graphic" | "bounded";
  rank?: "secondary" | "minor";
  sortBy?: (row: Row) => number | string | null;
  about?: string;
}

export interface TableOptions<Row> {
  columns: (Column<Row> | false)[];
  link?: (row: Row) => string | undefined;
  isCurrent?: (row: Row) => boolean;
  /** Makes it sortable, with the order in the fragment: `sort=Calls`, or `sort=-Calls` reversed. */
  sorting?: { params: URLSearchParams; initial: string };
  /** Narrow screens scroll it sideways, and drop no figures. */
  isWide?: boolean;
  pageSize?: number;
  whenEmpty?: string;
}

const classesOf = <Row>({ kind, rank }: Column<Row>) => `${kind ?? "number"}.${rank ?? ""}`;

/** Numbers fall and names rise, unless reversed. What is missing comes last either way. */
function sorted<Row>(
  rows: Row[],
  key: NonNullable<Column<Row>["sortBy"]>,
  reversed: boolean,
): Row[] {
  return [...rows].sort((first, second) => {
    const [a, b] = [key(first), key(second)];
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    const order = Number(a < b) - Number(a > b);
    return reversed === (typeof a === "string") ? order : -order;
  });
}

export class Table<Row> {
  readonly element = h("div.table");
  private readonly columns: Column<Row>[];
  private rows: Row[] = [];
  private order: string;
  private shown = 0;

  constructor(private readonly options: TableOptions<Row>) {
    this.columns = options.columns.filter((column) => column !== false);
    this.order = options.sorting?.params.get("sort") ?? options.sorting?.initial ?? "";
    this.element.classList.add(options.isWide ? "wide" : "fitted");
    this.element.onkeydown = (event) => this.moveFocus(event);
  }

  show(rows: Row[]): HTMLElement {
    const key = this.columns.find(({ title }) => this.isSortedBy(title))?.sortBy;
    this.rows = key ? sorted(rows, key, this.order.startsWith("-")) : rows;
    this.shown = 0;
    const body = h("tbody");
    const more = button("Show more", () => this.extend(body, more));
    const head = h(
      "thead",
      h(
        "tr",
        this.columns.map((column) => this.heading(column, rows)),
      ),
    );
    const empty = rows.length === 0 && h("p.remark", this.options.whenEmpty ?? "Nothing matches.");
    this.element.replaceChildren(...present([h("table", head, body), empty, more]));
    this.extend(body, more);
    return this.element;
  }

  private isSortedBy(title: string): boolean {
    return this.order.replace(/^-/, "") === title;
  }

  private heading(column: Column<Row>, rows: Row[]): Node {
    const { title, about } = column;
    const cell = h(`th.${classesOf(column)}`, { scope: "col", title: about });
    if (!this.options.sorting || !column.sortBy) {
      cell.append(title);
      return cell;
    }
    const rises = this.order.startsWith("-") === (column.kind !== "name");
    if (this.isSortedBy(title)) cell.setAttribute("aria-sort", rises ? "ascending" : "descending");
    const sorter = h("button", { id: `sort-${title}` }, title);
    sorter.onclick = () => {
      this.order = this.order === title ? `-${title}` : title;
      remember({ sort: this.order });
      this.show(rows);
      document.getElementById(sorter.id)?.focus();
    };
    cell.append(sorter);
    return cell;
  }

  private extend(body: HTMLElement, more: HTMLElement): void {
    const page = this.rows.slice(this.shown, this.shown + (this.options.pageSize ?? 100));
    body.append(...page.map((row) => this.line(row)));
    this.shown += page.length;
    more.textContent = `Show more (${count(this.rows.length - this.shown)} left)`;
    if (this.shown === this.rows.length) more.remove();
  }

  private line(row: Row): Node {
    const href = this.options.link?.(row);
    const linked = this.columns.find(({ kind }) => kind === "name");
    const cells = this.columns.map((column) => {
      const content = column.cell(row);
      const link = href && column === linked && h("a", { href, id: `row${href}` }, content);
      return h(`td.${classesOf(column)}`, link || content);
    });
    const line = h(
      href ? "tr.linked" : "tr",
      { "aria-current": this.options.isCurrent?.(row) },
      cells,
    );
    line.onclick = (event) => {
      const target = this.options.link?.(row); // The fragment may have changed since.
      if (!target || event.ctrlKey || event.metaKey || getSelection()?.toString()) return;
      event.preventDefault();
      location.hash = target;
    };
    return line;
  }

  private moveFocus(event: KeyboardEvent): void {
    const step = Number(event.key === "ArrowDown") - Number(event.key === "ArrowUp");
    if (!step) return;
    const links = [...this.element.querySelectorAll<HTMLElement>("tbody a")];
    links[links.indexOf(event.target as HTMLElement) + step]?.focus();
    event.preventDefault();
  }
}

export const table = <Row>(rows: Row[], options: TableOptions<Row>): HTMLElement =>
  new Table(options).show(rows);
