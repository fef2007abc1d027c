"""What tools call their columns, in lower case and without punctuation. An earlier tier beats a later one."""

USER = (
    "userid user",
    "customerid visitorid reviewerid clientid memberid uid customer",
    "sessionid",
    "userpseudoid anonymousid distinctid fullvisitorid session",
)
ITEM = (
    "itemid item",
    "productid movieid articleid trackid asin stockcode sku iid",
    "product",
    "parentasin aid lineitemsku productsku",
)
TIME = (
    "timestamp datetime eventtime eventtimestamp unixreviewtime ts",
    "createdat occurredat invoicedate orderdate time date",
    "datecreated transactiondate purchasedate eventdate tdat",
)
TYPE = (
    "eventtype event eventname",
    "type action",
    "feedbacktype interactiontype actiontype activitytype behaviortype behaviourtype",
)
QUANTITY = ("quantity qty lineitemquantity productqty itemquantity units",)
AMOUNT = ("value eventvalue amount total linetotal totalprice revenue salesvalue productnetrevenue", "price unitprice")
TYPES_OF_RECORD = ("interaction", "track", "event", "feedback")  # As values: they tell events from other records.
TYPES_THAT_UNDO = r"return|refund|cancel|remov|revers|chargeback"  # A pattern for values.

BARCODES = ("gtin", "ean")
ITEM_ID = (
    *ITEM[:3],
    "id",
    "parentasin handle urlhandle",
    " ".join(["variantsku variantid productsku productcode aid", *BARCODES]),
)
PRODUCT = ("handle urlhandle itemgroupid",)  # What the rows of one product's variants share.
FAMILY = ("parentid", "itemgroupid parent parentsku parentproductid postparent parentasin", "handle urlhandle")
# A pattern for the column that gives an item a row for each language or store.
SCOPES = r"(id)?(lang(uage)?|locale|store(view)?|shop|site|website|market|country|channel)(code|id)?|contentlanguage"
TITLE = ("title movietitle", "name productname itemname", "prodname producttitle posttitle", "description")
CATEGORIES = (
    "categories category",
    "genres genre tags",
    "productcategory googleproductcategory itemcategory categoryl1",
    "producttype producttypename maincategory categoryname",
)
BRAND = ("brand brandname", "manufacturer maker vendor")
PRICE = ("price", "unitprice listprice retailprice", "regularprice variantprice")
VECTOR = ("vector vectors embedding embeddings",)
_HIDDEN = "hidden ishidden unavailable outofstock isoutofstock soldout issoldout discontinued isdiscontinued"
AVAILABLE = ("available isavailable", "availability instock isinstock stockstatus", _HIDDEN)
SWITCHES = ("active", "enabled", "published", "visible", "online", "status")  # They hide an item that is in stock.
INVERTED = (*_HIDDEN.split(), "deleted", "removed", "withdrawn", "disabled", "archived", "inactive", "draft", "oos")
CURRENCIES = "USD|EUR|GBP|JPY|CNY|CAD|AUD|NZD|CHF|SEK|NOK|DKK|PLN|CZK|HUF|RON|TRY|INR|KRW|SGD|HKD|BRL|MXN|ZAR|AED"

# Patterns for columns that may have a role. They are only ever suggested.
LIKELY = {
    "user": r"user|customer|client|visitor|member|buyer|shopper|account|anonymous|email|session",
    "item": r"item|product|sku|article|asin",
    "item_id": r"id$|sku|code|key|number",
    "time": r"time|date|day|hour|clock|milli|elapsed|offset|^ts$|edat$",
    "type": r"^(?!.*(product|item|device|browser|payment|customer|user|store|content))"
    r".*(type|action|event|behaviou?r|activity|kind|verb|btag)$",
    "available": r"avail|stock(?!code)|inventory|publish(ed)?$|active$|enabled|disabled|visib|hidden|deleted|archived"
    r"|^status$",
}
# Milliseconds in the unit of a number that is added to a date.
UNITS = {r"milli|ms$|timeframe": 1, r"sec(ond)?s?$": 1000, r"min(ute)?s?$": 60_000}
