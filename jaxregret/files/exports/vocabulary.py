"""The words that exports use. Headers and cells are compared without case, spaces or punctuation.

Where a part has several patterns, each counts only if no column fits those before it.
"""

import re
from re import Pattern

from jaxregret.files.tables import ids
from jaxregret.model.names import plain


def _any_of(words: str) -> Pattern[str]:
    return re.compile("|".join(f"(?:{word.replace('_', '')})" for word in words.split()))


def fits(words: Pattern[str], text: str) -> bool:
    """Whether a header or a cell is one of these words."""
    return bool(words.fullmatch(plain(text)))


_CURRENCY = "(in)?(usd|eur|gbp|chf|sek|nok|dkk|pln|cad|aud|jpy|inr|brl|rub)"
_SIZE = "(n|num|no|numberof|total|unique|distinct|count|active|sumof)?"
_WHEN = "(at|on|date|day|week|month|time|timestamp|ts|dt)"

ARM = (
    _any_of("""arm group variant variation treatment segment bucket cell cohort condition ab_group
        test_group variant_name group_name experiment_group experiment_variant treatment_group"""),
    _any_of(
        "(ab|abtest|test|exp|experiment|user|treatment|assigned|campaign)?"
        "(arm|group|variant|variation|version|cell|bucket|branch|assignment)(name|id|key|label)? "
        "(is|in)?(treated|treatment|holdout|control)(group|flag)? promotion"
    ),
)
UNIT_PRICE = _any_of("(unit|item|line_item|product)_price price_(each|per_unit|per_item)")
REVENUE = (
    _any_of("""revenue spend spent amount sales value price order_value order_total total_spend
        total_revenue purchase_amount net_revenue"""),
    _any_of(
        "(total|sum|sumof|net|gross|grand|placed|order|purchase|transaction|conversion|line|item){0,2}"
        "(revenue|spend|spent|sales|amount|value|gmv|turnover|total)(sum|total|amount|paid|price)?"
        f"({_CURRENCY})? line_price"
    ),
    UNIT_PRICE,
    _any_of(
        f"(order|sub)?(revenue|spend|sales|amount|value|total)(amount|price|paid)?({_CURRENCY})?(in)?(cents|pence|micros)"
    ),
)
CONVERTED = (
    _any_of(
        "(is|has|did)?(converted|convert|conversion|purchased|purchase|bought|buyer|ordered)(flag)?"
    ),
    _any_of(f"{_SIZE}(conversions|purchases|orders)"),
)
ORDER_COUNT = _any_of(
    f"{_SIZE}(orders|purchases|transactions) (order|purchase|transaction)s?_count"
)
ID, OTHER_ID, EMAIL = (
    _any_of(" ".join(names)) for names in (ids.ID_COLUMNS, ids.OTHER_ID_COLUMNS, ids.EMAIL_COLUMNS)
)
SOMEBODY = _any_of(
    ".*(user|visitor|customer|client|member|contact|person|subscriber|player)"
    "(id|key|uuid|hash|no|nr|number) kunden(id|nr|nummer)"
)
BILLING_EMAIL = _any_of("billing_email")
ANY_ID = (ID, OTHER_ID, SOMEBODY, EMAIL)
ORDER_ID = (
    _any_of("order_id"),
    _any_of("(transaction|txn|trans|purchase|invoice|receipt|booking|checkout)_id"),
    _any_of("""(order|transaction|txn|invoice|receipt|booking)(no|nr|num|number|name|ref|reference|code|key)?
        (bestell|auftrags|rechnungs)(nummer|nr) (n|num[eé]ro)(de)?(commande|pedido) increment_id"""),
    _any_of(".*(order|transaction)_id (payment|charge|cart|basket)_id payment_intent(id)?"),
)

# Rows of totals.
PEOPLE = _any_of(f"""{_SIZE}(visitors|users|customers|recipients|participants|subscribers)(count)?
    (visitor|user|customer|recipient)_count n audience sample_size (group|arm)_size
    count_of_(user|customer|visitor).*""")
CONTACTS = _any_of(
    f"{_SIZE}(sessions|visits|impressions|(emails)?(sent|delivered)|sends|count|exposed|freq(uency)?|size)"
)
BUYERS = (
    _any_of(
        f"{_SIZE}(buyers|purchasers|payers|payingusers|converters|converted|conversions?)(count)?"
    ),
    _any_of(f"{_SIZE}((ecommerce)?purchases|orders|transactions|placed_order)"),
)
SQUARES = _any_of("(revenue|sum|sumof)?(revenue)?(squares|squared|sq)(sum|revenue)?")
PER_BUYER = _any_of(
    "(avg|average|mean).*(order|basket|price).* aov arppu .*per(order|buyer|purchase)"
)
PER_CUSTOMER = _any_of(
    "(avg|average|mean).* .*(avg|average|mean) rpv rpu arpu .*per(visitor|user|customer|recipient)"
)
VIEW = _any_of(""".*(goal|metric|kpi|event|window|attribution|breakdown|dimension)(name|type|model|days)?
    (as_of|snapshot|cumulative).*""")
MESSAGE = _any_of("(flow)?(message|e?mail|step|touch)(name|id|no|number)?")
PERIOD = _any_of("date day week(no|number|start)? month")
SUBTOTAL = _any_of("(grand|sub)?totals? overall all(users|devices|traffic|visitors|regions)?")

# Lines of orders.
ITEM = _any_of("(line)?(item)?(sku|product|item|article)(id|name|title|code)? lineitem.*")
QUANTITY = _any_of("(line|product|net)?(item)?(quantity|qty|units)(ordered|sold)?")
LINE_NUMBER = _any_of("line(item)?(id|no|number)")
PRICE = _any_of("price")
WHOLE_ORDER = _any_of(f"(order|transaction|grand|invoice).* total({_CURRENCY})?")
ONE_LINE = _any_of("(line|item|unit|product).*")

PARTS_OF_MONEY = {100: _any_of(".*(cents|pence)"), 1_000_000: _any_of(".*micros")}

# Which sales count.
CURRENCY = _any_of("(order|transaction|payment|local)?(currency|ccy|curr)(code|iso)?")
IN_ONE_CURRENCY = _any_of(f".+{_CURRENCY}")
STATUS = _any_of(""".*(status|statut|estado|stato|stage|result|outcome)(code)?
    (status|statut|estado).* (order|payment|transaction|purchase|invoice|sale)_state""")
ORDER_STATUS = _any_of("(order|payment|financial|transaction|purchase|invoice|sale)(status|state)")
OTHER_STATUS = _any_of(
    ".*(fulfil|ship|deliver|tax|risk|mail|sms|market|subscri|customer|user|account|member|loyal|life|marital).*"
)
EVENT = _any_of("event(name|type|action)? (transaction|txn|record)?_type metric(name)?")
WAY_TO_PAY = _any_of(
    ".*(method|tender|gateway).* (payment|pay)(type|mode|terms) zahl(ungs)?(art|weise)"
)
_REFUND = "refund|chargeback|erstatt|rembours|reembols"
_CANCELLATION = "cancel|storn[io]|annul|voided|disput|deleted"
REFUND = _any_of(
    f".*({_REFUND}).* (is|was|has|total)?return(ed|s)?(flag|amount|value|status|{_WHEN})?"
)
CANCELLATION = _any_of(f".*({_CANCELLATION}).*")
TAKEN_BACK = _any_of(
    "(is|was|has)?(order)?(refund(ed)?|returned|chargeback|voided|cancell?ed)(flag)?"
)
OF_THE_TEST = _any_of(".*conver.*")
PAYMENT = _any_of("(is|was)?(paid|captured|settled)(flag)? is_won (hs)?(is)?closed_won live_mode")
MAYBE_PAYMENT = _any_of("(is|was)?(success(ful)?|succeeded)")
TRIAL, MAYBE_TRIAL = _any_of("(is)?test(order|mode)"), _any_of("(is)?test")
REFERENCE = _any_of(".*(id|no|number|reason|code)")
NET = _any_of("net.* .*_net")
NONE = _any_of("f false n no none no(refund|return|cancel).* not(refund|return|cancel).*")
PAID = _any_of("""paid completed? success(ful)? succeeded captured settled fulfilled shipped ok done
    (wc)?(completed|processing) confirmed approved closed(won)? won delivered purchased? sale charge payment
    (placed)?order(placed|completed)? bezahlt abgeschlossen payée? pagado completado""")
PARTLY_REFUNDED = _any_of("part(ial)?(ly)?refund(ed)?")
# A ledger's own rows: for a sale, and for money that was paid back.
INVOICE = _any_of(
    "(sales|tax)?(invoice|receipt) rechnung facture factura fattura accrec out_invoice"
)
_CREDIT = """(sales)?credit(note|memo) refund_receipt gutschrift storno_rechnung rechnungs_korrektur avoir
    nota_(de|di)_cr[eé]dito accrec_credit out_refund"""
CREDIT = _any_of(_CREDIT)
MAYBE_CREDIT = _any_of("(sales)?return credit retoure")
A_REFUND = _any_of("refund refunded_order order_refunded")
_UNDONE = """(wc|fully|order)?(refund(ed)?|cancell?ed)(order)? void(ed)? returned charge(d)?back
    reversed restocked storniert (rück)?erstattet annulée? remboursée? cancelado reembolsado"""
UNDONE = _any_of(_UNDONE)
UNPAID = _any_of(
    f"{_UNDONE} {_CREDIT} (wc|payment)?fail(ed|ure) declined rejected unpaid closed_lost"
)

# Who is in which arm.
TEST = _any_of("(ab)?(experiment|test|exp)(id|name|key)? (feature)?flag_(key|name) feature_flag")
ENTRY = _any_of(f"""week(no|number|start)? period wave phase month
    (first)?(entry|entered|assigned|assignment|enrolled|enrollment|exposed|exposure|bucketed){_WHEN}?
    (send|sent){_WHEN} first_(seen|visit){_WHEN}? cohort{_WHEN} (date|day|week)(entered|assigned|sent)""")
DAY = _any_of("date day")
MAYBE_ENTRY = _any_of(
    "date day time timestamp datetime dt ds (campaign|flow)(id|name)? batch cohort feature experience"
)
LATER = _any_of(
    ".*(order|purchase|paid|conver|transaction|last|open|click|cancel|refund|update|birth).*"
)
NO_ONE = _any_of("0+ 1 9+ x+ f+ guest.* anon.* unknown.* test.* no(e?mail|reply|ne).* default")

# When customers were assigned, and when they ordered.
_STAMP = "(at|on|date|time|date_time|timestamp|ts|dt)(utc)?"


def _time_of(events: str) -> Pattern[str]:
    return _any_of(f"({events}){_STAMP} (date|time)(of)?({events})")


_OF_A_TEST = "(variant|variation|experiment|test|ab|group|user)?(first)?"
ASSIGNED_AT = (
    _time_of(
        f"{_OF_A_TEST}(assigned|assignment|enrolled|enroll?ment|bucketed|randomi[sz]ed|entered|entry)"
    ),
    _time_of(f"{_OF_A_TEST}(exposed|exposure)|(experiment|test|campaign)_start(ed)?"),
)
SENT_AT = _time_of("(first|email|campaign)?(sent|send|mailed)")
ORDERED_AT = (
    _time_of("order(ed|created|placed)?|placed"),
    _time_of("purchased?|transaction|sale|converted|conversion|invoice|booking"),
)
PAID_AT = _time_of("processed|paid|payment")
NO_ORDER_TIME = _any_of(".*(sync|export|load|updat|modif|birth|sign|regist|refund|cancel).*")
CREATED_AT = _time_of("created")
ANY_TIME = _any_of("(event)?(date|day|time|timestamp|date_time|dt|ds|ts)(utc)?")
